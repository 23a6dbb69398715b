parameters:
  x: {min: 0, max: 10}
  tol: {min: 1e-9, max: 1e-3, log: true}
  layers: {min: 1, max: 20, type: int}
  gap: {min: 0.5, max: 4, step: 0.25}
  naca: {choices: [0012, 2412]}
  flap: {choices: [true, false]}
  level: {choices: [-O2, 'a, b; ü']}
derived: {chord: 1.2, ratio: lift / drag}
template: case
env: {LC_ALL: C}
command: sh solve.sh
outputs:
  lift: {file: forces.txt, regex: 'lift (\S+)'}
  drag: {file: forces.txt, regex: 'drag (\S+)'}
fail_if: [drag > 100]
objectives: {ratio: maximize}
constraints: [lift >= 0.5]
start:
  - {x: 2.5, tol: 1e-6, layers: 5, gap: 1, naca: 0012, flap: true, level: -O2}
  - {x: 9.99, tol: 1e-6, layers: 5, gap: 1, naca: 2412, flap: false, level: 'a, b; ü'}
budget: 8
search: {design_size: 2, noise: 0}

parameters:
  x: {min: 0, max: 1}
cases:
  slow: {speed: 1}
  fast: {speed: 2}
template: case/
command: sh solve.sh
outputs: {drag: {file: history.csv, column: drag}}
warm_start: {copy: {state: start}}
watch: {settle: {drag: 1e-3}, last: 3, stop_with: touch STOP}
derived: {offset: 2, total: sum(drag)}
objectives: {total: minimize}
search: {noise: 0}
start: [{x: 0.5}, {x: 0.9}, {x: 0.1}, {x: 0.35}]
budget: 4
seed: 1

# The lightest cantilever that sags no more than 5 mm under 1 kN: a choice, a step and both kinds of constraint.
parameters:
  width: {min: 10, max: 60, step: 2}
  height: {min: 20, max: 150}
  metal: {choices: [steel, aluminium]}
derived:
  modulus: 210e3 if metal == 'steel' else 70e3
  density: 7.85e-6 if metal == 'steel' else 2.7e-6
command: >-
  awk -v b={{width}} -v h={{height}} -v E={{modulus}} -v rho={{density}}
  'BEGIN { print "mass =", rho * b * h * 1000; print "sag =", 4e12 / (E * b * h^3) }'
objectives: {mass: minimize}
constraints: [sag <= 5, height <= 5 * width]
start: [{width: 40, height: 80, metal: steel}]
budget: 25

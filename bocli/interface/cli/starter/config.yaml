# Run it:        bocli run config.yaml     (again to resume)
# See the best:  bocli best config.yaml
# After an edit: bocli check config.yaml

parameters:
  x: {min: -5, max: 10}
  y: {min: 0, max: 15}
  # tolerance: {min: 1e-9, max: 1e-3, log: true}
  # layers: {min: 1, max: 20, type: int}
  # scheme: {choices: [upwind, linear]}

# Each {{name}} is filled in. Put your own solver here.
command: sh simulate.sh {{x}} {{y}}
# template: case/    # a folder of input files, copied and filled in for each trial
# timeout: 2h

# The command prints a line such as `drag = 0.4`. To read a file instead:
# outputs:
#   drag: {file: forces.dat, column: Cd}
objectives: {drag: minimize}
# constraints: [x + y <= 12]

budget: 30           # how many runs; raise it later to go on
stop: {converged: true}   # or fewer, once more runs are unlikely to pay
# parallel: 4

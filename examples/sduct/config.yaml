# A planar S-duct diffuser (k-omega SST, Re 200,000), for the most pressure recovery, with warm starts and early ends.
# Needs: apt-get install openfoam
parameters:
  w1: {min: 1.0, max: 1.4}               # the duct's width at the quarter points
  w2: {min: 1.2, max: 1.7}
  w3: {min: 1.45, max: 1.9}
  c1: {min: 0.1, max: 0.4}               # the height of its centre at the first and the last of them
  c3: {min: 0.8, max: 1.1}
derived:
  level: 3                               # 1, 2, 3: 300, 1,875, 6,075 cells
  m: 2 if level == 1 else 5 if level == 2 else 9
  cp: -2 * p_in
template: template/
env: {WM_PROJECT_DIR: /usr/share/openfoam}   # Debian's place; leave it out where OpenFOAM's bashrc is sourced
command:
  - blockMesh > log.blockMesh
  - simpleFoam
timeout: 5m
outputs:
  p_in: {file: 'postProcessing/pIn/*/surfaceFieldValue*.dat', column: 2}
  iterations: {regex: '^Time = (\d+)'}
warm_start:
  copy: {'[0-9]*': '0'}                  # the fields of the last time folder
watch:
  settle: {cp: 0.2%}
  prune: true
  last: 30
  stop_with: touch ABORT                 # controlDict's `stop` function then writes the fields and exits
fail_if: iterations >= 1000 and not settled   # an unconverged run exits 0
objectives: {cp: maximize}
budget: 30

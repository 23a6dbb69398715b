# The trade-off between lift and drag among NACA 4-digit sections. `bocli best` lists the Pareto front.
# Needs: apt-get install xfoil xvfb xauth xfonts-base
parameters:
  camber: {min: 0, max: 9, type: int}
  position: {min: 2, max: 7, type: int}
  thickness: {min: 6, max: 18, type: int}
  alpha: {min: 0, max: 12}
template: template/
command: xvfb-run -a xfoil < xfoil.in
timeout: 10s
outputs:
  cl: {file: polar.txt, column: CL}
  cd: {file: polar.txt, column: CD}
objectives: {cl: maximize, cd: minimize}
constraints: ["cd <= 0.03"]              # spend no runs on the stalled end of the front
budget: 50

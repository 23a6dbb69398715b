# A NACA 4-digit section and its angle, for the most lift over drag within a limit on the pitching moment.
# Needs: apt-get install xfoil xvfb xauth xfonts-base
parameters:
  camber: {min: 0, max: 9, type: int}
  position: {min: 2, max: 7, type: int}
  thickness: {min: 6, max: 18, type: int}
  alpha: {min: 0, max: 12}
template: template/
command: xvfb-run -a xfoil < xfoil.in    # XFOIL crashes without a display
timeout: 10s                             # and hangs on some sections
outputs:                                 # unconverged, it leaves a polar with no rows, which fails the trial
  cl: {file: polar.txt, column: CL}
  cd: {file: polar.txt, column: CD}
  cm: {file: polar.txt, column: CM}
derived:
  ld: cl / cd
objectives: {ld: maximize}
constraints: ["cm >= -0.15"]
budget: 50

# The 12 CST coefficients of an aerofoil, from the pressures at its taps.
# Needs: apt-get install xfoil xvfb xauth xfonts-base
# taps.csv is simulated, with a noise of 0.003, for
# u = [0.17, 0.24, 0.18, 0.26, 0.16, 0.23] and l = [-0.17, -0.09, -0.15, -0.05, -0.11, -0.04].
parameters:
  u: {size: 6, min: 0.1, max: 0.3}
  l: {size: 6, min: -0.22, max: -0.01}
template: template/
command: [python3 geometry.py, xvfb-run -a xfoil < xfoil.in]
timeout: 10s
fail_if: [{regex: 'VISCAL:\s+Convergence failed'}]
outputs:                                 # XFOIL goes round the section, so its table is cut at the nose
  upper: {file: cp.txt, column: 2, over: 1, until: '^ +0\.00000 '}
  lower: {file: cp.txt, column: 2, over: 1, after: '^ +0\.00000 .*'}
match:
  upper: {file: taps.csv, column: upper, over: x, sd: 0.003}
  lower: {file: taps.csv, column: lower, over: x, sd: 0.003}
stop: {converged: true}
budget: 60

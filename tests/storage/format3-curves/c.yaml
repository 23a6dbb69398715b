parameters:
  a: {min: 0, max: 4}
command: |
  awk 'BEGIN {print "t y"; for (t = 0; t <= 2; t++) print t, {{a}} * t}'
  echo {{a}} {{2 * a}} > modes
outputs:
  y: {column: y, over: t}
  f: {file: modes}
match:
  y: {file: m.csv, column: y, over: t, sd: 0.1}
  f: {value: [2, 4], sd: 1}
start: [{a: 1}, {a: 2}, {a: 3}]
budget: 3
seed: 1

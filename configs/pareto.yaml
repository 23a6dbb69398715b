# Two objectives at odds, on two workers. The front is the line from (0, 0) to (1, 1).
parameters:
  x: {min: -1, max: 2}
  y: {min: -1, max: 2}
command: awk -v x={{x}} -v y={{y}} 'BEGIN { print "near =", x^2 + y^2; print "far =", (x - 1)^2 + (y - 1)^2 }'
objectives: {near: minimize, far: minimize}
parallel: 2
budget: 25

# No optimum is sought: the runs go where they make the model most accurate.
parameters:
  damping: {min: 0.05, max: 1, log: true}
  frequency: {min: 0.2, max: 2}
command: awk -v z={{damping}} -v r={{frequency}} 'BEGIN { print "gain =", 1 / sqrt((1 - r^2)^2 + (2 * z * r)^2) }'
objectives: {gain: learn}
budget: 25

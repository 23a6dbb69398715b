# The least that works: the command's last line is one number, which is minimized. The optimum is 0, at (1, -2).
parameters:
  x: {min: -5, max: 5}
  y: {min: -5, max: 5}
command: awk -v x={{x}} -v y={{y}} 'BEGIN { print (x - 1)^2 + (y + 2)^2 }'
budget: 20

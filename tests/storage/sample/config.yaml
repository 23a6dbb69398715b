parameters:
  x: {min: 0, max: 10}
  naca: {choices: [0012, 2412]}
  flap: {choices: [true, false]}
derived: {ratio: lift / drag}
objectives: {ratio: maximize}
search: {noise: 0}

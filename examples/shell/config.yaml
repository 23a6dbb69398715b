# The lightest cantilever that bends less than 2 mm, worked out by a shell script.
# Needs: bash and awk (apt-get install mawk)
parameters:
  width: {min: 5, max: 40}      # mm
  height: {min: 5, max: 60}     # mm
  material: {choices: [steel, aluminium]}
command: ./beam.sh {{width}} {{height}} {{material}}
objectives: {mass: minimize}    # the script prints `mass = ...` and `deflection = ...`
constraints:
  - deflection <= 2
  - height <= 4 * width         # known before a run, so no trial breaks it
budget: 25

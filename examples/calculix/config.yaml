# The lightest stepped cantilever within limits on its deflection and its stress.
# Needs: apt-get install calculix-ccx
parameters:
  width: {min: 5, max: 20}
  inner_height: {min: 10, max: 50}
  outer_height: {min: 10, max: 50}
template: beam.inp
command: ccx beam
timeout: 30s
outputs:                                 # beam.dat holds several tables; `after` and `until` cut one out
  deflection: {file: beam.dat, after: displacements, until: stresses, column: 3, reduce: absmax}
  mises:
    file: beam.dat
    after: stresses
    until: total mass
    row: sqrt(((sxx - syy)**2 + (syy - szz)**2 + (szz - sxx)**2) / 2 + 3 * (sxy**2 + sxz**2 + syz**2))
    reduce: max
  tonnes: {file: beam.dat, regex: 'total mass for set.*\s+(\S+)'}
derived:
  mass: 1000 * tonnes
fail_if:
  - {regex: '\*ERROR'}                   # CalculiX exits 0 after some errors
objectives: {mass: minimize}
constraints:
  - deflection <= 2
  - mises <= 100
budget: 30

# The resistors of a transistor amplifier, for the widest band at 20 dB of gain and 50 mW.
# Needs: apt-get install ngspice
parameters:
  r_bias: {min: 3e4, max: 2e5, log: true}
  r_collector: {min: 500, max: 1e4, log: true}
  r_emitter: {min: 30, max: 1000, log: true}
template: amplifier.cir
command: ngspice -b amplifier.cir        # prints `gain = ...`, and so on; a failed measure prints none
timeout: 10s
objectives: {bandwidth: maximize}
constraints:
  - gain >= 20
  - power <= 0.05
budget: 40

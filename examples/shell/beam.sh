#!/bin/sh
# usage: beam.sh WIDTH HEIGHT MATERIAL
# A 500 mm cantilever of rectangular section, with 200 N at its tip. Units: mm, N, kg.
case $3 in
    steel) modulus=210000 density=7.85e-6 ;;
    aluminium) modulus=70000 density=2.70e-6 ;;
    *) echo "error: unknown material '$3'" >&2; exit 1 ;;
esac
LC_ALL=C awk -v b="$1" -v h="$2" -v E="$modulus" -v rho="$density" 'BEGIN {
    printf "mass = %.9g\n", rho * b * h * 500
    printf "deflection = %.9g\n", 200 * 500^3 / (3 * E * b * h^3 / 12)
}'

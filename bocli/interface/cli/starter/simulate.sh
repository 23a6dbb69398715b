#!/bin/sh
# A stand-in for a simulator: the Branin function, whose least value is 0.397887.
LC_ALL=C awk -v x="$1" -v y="$2" 'BEGIN {
    pi = atan2(0, -1)
    valley = y - 5.1 * x * x / (4 * pi * pi) + 5 * x / pi - 6
    printf "drag = %.12g\n", valley * valley + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10
}'

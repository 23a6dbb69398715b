awk 'BEGIN {
    if (1.5 == 9.99) { print "=error: diverged, \"badly\"" > "/dev/stderr"; exit 3 }
    printf "lift %.17g\ndrag %.17g\nmoment %.17g\n", 1.2 + sin(1.5), 0.5 / 3, -2 / 8
}' > forces.txt

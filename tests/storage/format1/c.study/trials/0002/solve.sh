awk 'BEGIN {
    if (9.99 == 9.99) { print "=error: diverged, \"badly\"" > "/dev/stderr"; exit 3 }
    printf "lift %.17g\ndrag %.17g\nmoment %.17g\n", 1.2 + sin(9.99), 1 / 3, -5 / 8
}' > forces.txt

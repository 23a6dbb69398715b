awk 'BEGIN {
    if ({{x}} == 9.99) { print "=error: diverged, \"badly\"" > "/dev/stderr"; exit 3 }
    printf "lift %.17g\ndrag %.17g\nmoment %.17g\n", {{chord}} + sin({{x}}), {{gap}} / 3, -{{layers}} / 8
}' > forces.txt

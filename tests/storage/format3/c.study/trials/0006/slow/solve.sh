# The drag halves its distance to the target in each step. A run starts from `start`, if there is one.
now=$(cat start 2>/dev/null || echo 9)
echo drag > history.csv
for step in $(seq 40); do
    now=$(awk "BEGIN {print ($now + 2.04) / 2}")
    echo "$now" >> history.csv
    echo "$now" > state
    [ -e STOP ] && break
    sleep 0.04
done
true

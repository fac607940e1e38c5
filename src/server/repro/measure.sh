# shellcheck shell=bash
# measure LAPS LEAST UNIT: ends with 1 if `reading` gains LEAST in that many laps, and goes on so.
measure() {
    local before middle after
    before=$(reading)
    laps $(($1 / 2))
    middle=$(reading)
    laps $(($1 / 2))
    after=$(reading)
    echo "it gained $((after - before)) $3 in $1 laps"
    ((after - before >= $2)) || exit 0
    ((4 * (middle - before) < $2 || 4 * (after - middle) < $2)) || exit 1
    # A table that is enlarged once is no leak, so a gain that came in only one half must come again.
    laps $(($1 * 2))
    before=$(reading)
    echo "it gained $((before - after)) $3 in $(($1 * 2)) more"
    exit $((before - after >= $2))
}

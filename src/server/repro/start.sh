# shellcheck shell=bash
set -u
export PORT=${PORT:-$((20000 + RANDOM % 12000))} ORT_DISABLE_TELEMETRY=1
work=$(mktemp -d)
# A version manager's stand-in would take longer to start than a request takes.
python=$(python3 -c 'import sys; print(sys.executable)' 2>/dev/null)

stop() {
    echo "$2"
    tail -n 3 "$work/output"
    exit "$1"
}

listens() {
    (: <>"/dev/tcp/127.0.0.1/$PORT" || : <>"/dev/tcp/::1/$PORT") 2>/dev/null
}

# send PATH [OPTION]...
send() {
    curl --disable --silent --noproxy '*' --globoff --path-as-is --header Expect: \
        --url "http://localhost:$PORT/${1#/}" "${@:2}"
}

# field KEY...: a value in the last response.
field() {
    "$python" -I -S -c 'import json, sys
value = json.load(sys.stdin)
for key in sys.argv[1:]:
    value = value[int(key) if isinstance(value, list) else key]
print(value if isinstance(value, str) else json.dumps(value))' "$@" <"$work/body"
}

# header NAME: a header of the last response.
header() {
    tr -d '\r' <"$work/head" | awk -v name="$1" 'tolower($1) == name ":" { sub(/^[^:]*: */, ""); print }'
}

# total KEY: the sum of one line of /proc/PID/status over the server's processes.
total() {
    for pid in $(processes); do cat "/proc/$pid/status"; done 2>/dev/null |
        awk -v key="$1:" '$1 == key { sum += $2 } END { print sum + 0 }'
}

processes() {
    cat /proc/[0-9]*/status 2>/dev/null |
        awk -v group="$server" '$1 == "Pid:" { pid = $2 } $1 == "NSpgid:" && $2 == group { print pid }'
}

start() {
    touch "$work/output"
    ! listens || stop 2 "port $PORT is taken: set PORT to a free one"
    set -m
    "${@//\{port\}/$PORT}" </dev/null >>"$work/output" 2>&1 &
    server=$!
    set +m
    disown
    trap 'kill -- "-$server"; sleep 1; kill -KILL -- "-$server"; rm -rf "$work"' EXIT
    exec 2>/dev/null
    until listens && [ "$(send / --max-time 2 --output /dev/null --write-out '%{http_code}')" != 503 ]; do
        kill -0 "$server" || stop 2 'the server ended before it listened'
        sleep 0.1
    done
}

lap_number=0
laps() {
    local last=$((lap_number + $1))
    while ((lap_number++ < last)); do
        lap
        ((lap_number % 1000)) || : >"$work/output"
    done
    lap_number=$last
    kill -0 "$server" || stop 1 'the server has died'
}

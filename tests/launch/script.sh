# shellcheck shell=bash disable=SC2154 # the test sets $root
# What the tests' scripts use to start `baton launch`, follow its log and disturb it.
set -e
: >log
export HF_HUB_OFFLINE=1
trap 'status=$?; cat log >&2; kill $(jobs -p) 2>/dev/null || true; exit $status' EXIT
seen=0

testbed() {
    "$root/tools/testbed" "$@"
}

# start FLAGS...: in the background, as $launch.
start() {
    [[ -e hosts ]] || echo 'localhost slots=2' >hosts
    "$BATON" launch --hostfile hosts --mpirun "${mpirun:-$root/tools/local-mpirun}" "$@" 2>>log &
    launch=$!
}

# await PATTERN...: for lines of the log, each after the last that was awaited.
await() {
    local pattern line ran
    for pattern; do
        while true; do
            ran=$(jobs -r)
            line=$(tail -n "+$((seen + 1))" log | grep -anEm1 -e "$pattern" | cut -d: -f1)
            [[ -z $line ]] || break
            [[ $ran ]] || { echo "launch has ended before: $pattern" >&2 && return 1; }
            sleep 0.02
        done
        seen=$((seen + line))
    done
}

# Until the next job has passed a checkpoint.
await_training() {
    await "starts on $1" '^step ' '^step ' '^step ' '^step '
}

# The processes that run in this folder, other than shells, whose command lines match.
processes() {
    local pid
    for pid in $(pgrep -f -- "$1"); do
        [[ $pid == "$$" || ! /proc/$pid/cwd -ef . ]] || echo "$pid"
    done
}

ranks() {
    processes "^[^ ]*baton train .*--out ${1:-run}"
}

await_no_process() {
    until [[ -z $(processes 'mpirun|mpiexec|rte|hydra|baton (launch|watch|train)') ]]; do sleep 0.02; done
}

stop() {
    kill "-${1:-TERM}" "$launch"
    wait "$launch"
}

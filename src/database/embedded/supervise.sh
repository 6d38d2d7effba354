#!/bin/sh
# Usage: supervise.sh SCRATCH_FOLDER COMMAND...
# Runs COMMAND until it ends or standard input closes, then removes SCRATCH_FOLDER.
# Standard output arrives as the open, locked cluster folder, and COMMAND inherits it as 9.
exec 8<&0 9<&1 >&2 </dev/null
scratch=$1
shift

"$@" 8<&- &
command=$!
{
    read -r _ <&8
    # Repeated, because a command that has only just started ignores the signal.
    while kill -INT "$command"; do sleep 1; done
} 9<&- &
watcher=$!

wait "$command"
status=$?
kill "$watcher"
rm -rf -- "$scratch"
exit "$status"

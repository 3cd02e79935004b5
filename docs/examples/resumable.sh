#!/bin/sh
# Counts to $1, and carries on from where it was after a shutdown, a crash or a retry.
step=${STDQ_CURSOR:-0}
while [ "$step" -lt "$1" ]; do
    echo "step $step"
    sleep 0.1
    step=$((step + 1))
    echo "save $step" >&3
done

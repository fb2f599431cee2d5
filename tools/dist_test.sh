#!/usr/bin/env bash
usage="usage: dist_test.sh CONFIG CHECKPOINT GPUS [OPTIONS...]"
exec bash "$(dirname "$0")/dist_run.sh" test.py "${3:?$usage}" "$1" "$2" "${@:4}"

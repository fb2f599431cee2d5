#!/usr/bin/env bash
usage="usage: slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [OPTIONS...]"
exec bash "$(dirname "$0")/slurm_run.sh" test.py "$1" "$2" "$3" "${4:?$usage}" "${@:5}"

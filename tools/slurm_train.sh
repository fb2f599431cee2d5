#!/usr/bin/env bash
usage="usage: slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [OPTIONS...]"
exec bash "$(dirname "$0")/slurm_run.sh" train.py "$1" "$2" "$3" --work-dir "${4:?$usage}" "${@:5}"

#!/usr/bin/env bash
# Start a script of tools/ as a Slurm job: slurm_run.sh SCRIPT PARTITION JOB_NAME [ARGUMENTS...]
set -euo pipefail
gpus_per_node=${GPUS_PER_NODE:-8}
read -ra extra <<< "${SRUN_ARGS:-}"
exec srun --partition="$2" --job-name="$3" --gres="gpu:$gpus_per_node" --ntasks="${GPUS:-8}" \
    --ntasks-per-node="$gpus_per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 "${extra[@]}" \
    "${PYTHON:-python}" -u "$(dirname "$0")/$1" "${@:4}" --launcher slurm

#!/usr/bin/env bash
# Start a script of tools/ on this node's GPUs, or on as many CPU processes: dist_run.sh SCRIPT GPUS [ARGUMENTS...]
set -euo pipefail
script=$(dirname "$0")/$1 gpus=$2
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" --nproc-per-node "$gpus" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    -- "$script" "${@:3}" --launcher pytorch

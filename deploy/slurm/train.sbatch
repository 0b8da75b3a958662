#!/bin/bash
# sbatch train.sbatch python train.py
#
# It needs no service on the nodes: each GPU's daemon starts on demand and ends
# with the job. What they measure reaches other nodes and later jobs through a
# folder on the shared disk, while each node's cache stays on its own disk.
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
set -euo pipefail

shared=$HOME/tunerd-shared
mkdir -p "$shared"
export TUNERD_REMOTE=file://$shared

srun tunerctl run -- "${@:?name the command to run}"

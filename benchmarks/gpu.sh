#!/usr/bin/env bash
# The CUDA tests and the GPU's benchmarks: benchmarks/gpu.sh CIFAR10_FOLDER PHOTOS TEXTS
set -euo pipefail
cifar=$(realpath "$1") photos=$(realpath "$2") texts=$(realpath "$3")
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD/src${PYTHONPATH:+:$PYTHONPATH}"
python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no CUDA device.")'

status=0
part() {
  echo "== $*"
  python "$@" || status=1 # a part that fails does not cost the others their time on the card
}
SUREFOOT_TEST_CUDA=1 part -m pytest tests/training/test_cuda.py
part benchmarks/training.py "$cifar" --model resnet18 --samples 25600 --repeats 3 --concurrent 3 --quick
part benchmarks/features.py "$photos" --samples 512
part benchmarks/features.py "$texts" --samples 4096
part -m surefoot train "$cifar" --model small --epochs 8 --out "$(mktemp -d)"
exit $status

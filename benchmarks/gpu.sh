#!/usr/bin/env bash
# Everything that needs a GPU: benchmarks/gpu.sh CIFAR10_FOLDER [OUT]
# The CUDA tests, the benchmark, and ResNet-18 at 25 epochs, for which the curriculum study reports
# 92.2% with ECE 0.026 (standard) and 90.9% with 0.022 (curriculum). A repeat resumes the runs.
set -euo pipefail
data=$(realpath "$1")
out=$(realpath -m "${2:-runs/gpu}")
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD/src${PYTHONPATH:+:$PYTHONPATH}"

python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no CUDA device.")'
# A part that fails does not cost the others their time on the card.
status=0
SUREFOOT_TEST_CUDA=1 python -m pytest tests/training/test_cuda.py || status=1
python benchmarks/training.py "$data" --model resnet18 --samples 25600 --repeats 3 --concurrent 3 ||
  status=1
for recipe in standard curriculum; do
  python -m surefoot train "$data" --model resnet18 --epochs 25 --recipe $recipe --out "$out/$recipe" ||
    status=1
done
exit $status

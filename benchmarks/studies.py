"""A study's own speed: two workers against one, planning 10,000 runs, and the quickstart.

python benchmarks/studies.py [throughput] [planning] [quickstart]

Each takes about a minute at most. Run them on an idle machine with two cores or more.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EQUAL_RUNS = 'data = "digits"\nseeds = 8\n[arms.standard]\nepochs = 3\n'
LARGE_GRID = f"""
data = "digits"
seeds = 5
[grid]
lr = {[step / 100 for step in range(1, 21)]}
mixup = {[step / 10 for step in range(10)]}
label_smoothing = [0, 0.05, 0.1, 0.15, 0.2]
[arms.standard]
[arms.max-entropy]
"""


def study(spec, *flags):
    """Wall seconds of the whole command with an empty cache, and when its last run ended."""
    with tempfile.TemporaryDirectory() as folder:
        if "\n" in spec:
            Path(folder, "study.toml").write_text(spec)
            spec = "study.toml"
        began = time.time()
        ended = subprocess.run(
            [sys.executable, "-m", "surefoot", "study", spec, *flags],
            cwd=folder,
            env={**os.environ, "SUREFOOT_CACHE": f"{folder}/cache"},
            capture_output=True,
            text=True,
            check=False,
        )
        if ended.returncode:
            sys.exit(ended.stderr)
        ends = sorted(path.stat().st_mtime - began for path in Path(folder).rglob("result.json"))
        return time.time() - began, ends


def throughput():
    rates, seconds = {}, {}
    for workers in (1, 2):
        seconds[workers], ends = study(EQUAL_RUNS, "--workers", str(workers))
        # A worker's first run also pays for its start.
        rates[workers] = (len(ends) - workers) / (ends[-1] - ends[workers - 1])
        print(
            f"{workers} workers: {seconds[workers]:.1f} s, {60 * rates[workers]:.1f} runs a minute"
        )
    print(f"Throughput: {rates[2] / rates[1]:.2f}×")
    print(f"The whole command, with its start and report: {seconds[1] / seconds[2]:.2f}×")


def planning():
    print(f"--plan for 10,000 runs, timing included: {study(LARGE_GRID, '--plan')[0]:.1f} s")


def quickstart():
    print(f"quickstart on two workers: {study('quickstart', '--workers', '2')[0]:.1f} s")


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (throughput, planning, quickstart)}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()

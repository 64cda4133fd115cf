"""Seconds for the next 100 rows after 200 checks, once the cross-prediction is cached.

python benchmarks/review_speed.py [SAMPLES ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import surefoot

for samples in map(int, sys.argv[1:] or (10_000, 100_000)):
    random = np.random.default_rng(0)
    true = random.integers(10, size=samples)
    x = random.standard_normal((samples, 384), np.float32) + 3 * np.eye(10, 384, dtype="f4")[true]
    given = np.where(x[:, -1] > 0.5, (true + 1) % 10, true)
    with tempfile.TemporaryDirectory() as scratch:
        checks, done = Path(scratch, "checks.csv"), []
        for batch in ("random", "with the cross-prediction", "cached"):
            wall, cpu = time.perf_counter(), time.process_time()
            rows = surefoot.review((x, given), checked=checks, next=100, progress=False)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{samples:,} × 384, {batch}: {wall:.1f} s, {cpu:.1f} s of CPU", flush=True)
            done.append(rows.assign(label=true[rows.id.astype(int)]))
            pd.concat(done).to_csv(checks, index=False)

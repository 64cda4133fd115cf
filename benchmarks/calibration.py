"""The audit's parts beside the fastest peer of each, on one thread, from float32 logits.

    pip install --no-deps --target PEERS relplot torchmetrics deprecation seaborn
    PYTHONPATH=PEERS python benchmarks/calibration.py [--cpu-time]

Where a peer repeats one step (a class, a resample), a few steps are timed and scaled up. Memory is
NumPy's peak beyond the input, over an audit and a temperature fit. Last comes the command itself.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import torch
from relplot.metrics import binnedECE, multiclass_logits_to_confidences
from sklearn.calibration import _TemperatureScaling
from threadpoolctl import threadpool_limits
from torchmetrics.classification import MulticlassCalibrationError
from torchmetrics.functional.classification import binary_calibration_error
from torchmetrics.wrappers import BootStrapper

import surefoot
from surefoot.files.table_writer import write_table

SHAPES = ((10_000, 10), (50_000, 1_000), (1_000_000, 10))
RESAMPLES, TIMED_CLASSES = 1_000, 100


def simulated(rows, classes):
    """An overconfident model that is right about four times in five."""
    random = np.random.default_rng(0)
    logits, labels = (
        random.standard_normal((rows, classes), "f"),
        random.integers(classes, size=rows),
    )
    logits[np.arange(rows), labels] += np.sqrt(2 * np.log(classes)) + 0.4
    logits *= 4
    return labels, logits


def best_of(clock, work, budget=1.0):
    times = []
    while sum(times) < budget and len(times) < 20:
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def compare(timed, labels, logits):
    """Each job's name, our seconds, the peer's name and seconds, and the speed-up to reach."""
    x, y, classes = torch.from_numpy(logits), torch.from_numpy(labels), logits.shape[1]

    def ours(function):
        return timed(lambda: function(labels, logits=logits))

    theirs = timed(lambda: binnedECE(*multiclass_logits_to_confidences(logits, labels), 15))
    yield "ECE", ours(surefoot.metrics.ece), "relplot", theirs, 1

    probs, some = x.softmax(1), min(classes, TIMED_CLASSES)
    loop = timed(
        lambda: [
            binary_calibration_error(probs[:, k], y == k, validate_args=False) for k in range(some)
        ]
    )
    theirs = timed(lambda: x.softmax(1)) + loop * classes / some
    yield "class-wise ECE", ours(surefoot.metrics.classwise_ece), "torchmetrics loop", theirs, 3

    theirs = timed(lambda: _TemperatureScaling().fit(logits, labels))
    yield "temperature", ours(surefoot.fit_temperature), "scikit-learn", theirs, 5

    def bootstrap(resamples=4):
        metric = BootStrapper(MulticlassCalibrationError(classes, validate_args=False), resamples)
        metric.update(probs, y)
        metric.compute()

    theirs = timed(bootstrap) * RESAMPLES / 4
    yield "whole audit", ours(surefoot.audit), f"torchmetrics, {RESAMPLES:,} resamples", theirs, 20


def extra_memory(labels, logits):
    tracemalloc.start()
    surefoot.audit(labels, logits=logits)
    surefoot.fit_temperature(labels, logits=logits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def children_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command_time(clock, rows):
    labels, logits = simulated(rows, 10)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "predictions.csv"
        write_table(path, [{"label": labels} | {f"logit_{k}": logits[:, k] for k in range(10)}])
        command = [sys.executable, "-m", "surefoot", "audit", path]
        return best_of(clock, lambda: subprocess.run(command, check=True, capture_output=True), 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    on_cpu = parser.parse_args().cpu_time
    timed = partial(best_of, time.process_time if on_cpu else time.perf_counter)
    torch.set_num_threads(1)
    threadpool_limits(1)
    for rows, classes in SHAPES:
        labels, logits = simulated(rows, classes)
        print(f"{rows:,} × {classes:,}")
        for job, ours, peer, theirs, target in compare(timed, labels, logits):
            speed = f"{theirs / ours:6.1f}× (target {target}×)"
            print(f"  {job:15}{ours:8.4f} s  {peer:30}{theirs:9.4f} s {speed}", flush=True)
        extra = extra_memory(labels, logits)
        print(f"  extra memory: {extra / 1e6:.2f} MB on {logits.nbytes / 1e6:.2f} MB")
    for rows in (10_000, 100_000):
        seconds = command_time(children_time if on_cpu else time.perf_counter, rows)
        print(f"surefoot audit, {rows:,} rows × 10 logits in CSV: {seconds:.2f} s")


if __name__ == "__main__":
    main()

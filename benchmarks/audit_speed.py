"""How long a validator's whole audit takes: on a small CSV, and on a million rows.

    python benchmarks/audit_speed.py [--rows 1000000] [--cpu-time]

The audit has clusters, weights, three groupings, a threshold, a tolerance and a cross-fitted
recalibrator. The peers give a part of that: the same main figures for the whole and each group,
with cluster-robust errors for the slope and intercept only, and one unweighted decision curve.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from dcurves import dca
from scipy.special import expit, logit
from sklearn import metrics

import surefoot

FLAGS = [
    *("--cluster-column", "patient", "--weight-column", "weight", "--threshold", "0.05"),
    *("--by", "site", "--by", "age", "--by", "seen", "--tolerance", "0.02"),
]


def visits(rows):
    random, patient = np.random.default_rng(0), np.arange(rows) // 4
    count = patient[-1] + 1
    odds = random.normal(-3.6, 1, count)[patient] + random.normal(0, 0.6, rows)
    columns = {
        "patient": patient,
        "site": random.choice(["north", "south", "east", "west"], count)[patient],
        "age": random.integers(18, 91, count)[patient],
        "seen": np.datetime64("2023-01-01") + random.integers(700, size=rows),
        "weight": random.choice([1, 2, 3.5], count)[patient],
        "label": 1 * (odds + random.logistic(size=count)[patient] > 0),
        "prob": expit(1.25 * odds + 0.5).round(7),
    }
    return pd.DataFrame(columns)


def ours(table):
    surefoot.audit(
        table.label,
        probs=table.prob,
        weights=table.weight,
        clusters=table.patient,
        by=table[["site", "age", "seen"]],
        threshold=0.05,
        tolerance=0.02,
        recalibrate="auto",
    )


def peers(table):
    keys = (table.site, pd.qcut(table.age, 5), table.seen.dt.to_period("Q"))
    for rows in (table, *(group for key in keys for _, group in table.groupby(key, observed=True))):
        odds, family = logit(rows.prob), sm.families.Binomial()
        for terms, offset in ((np.ones(len(rows)), odds), (sm.add_constant(odds), None)):
            model = sm.GLM(rows.label, terms, family, offset, var_weights=rows.weight)
            model.fit(cov_type="cluster", cov_kwds={"groups": rows.patient})
        for score in (metrics.roc_auc_score, metrics.average_precision_score):
            score(rows.label, rows.prob, sample_weight=rows.weight)
    dca(table[["label", "prob"]], "label", ["prob"])


def command(*arguments):
    line = [sys.executable, "-m", "surefoot", "audit", *arguments]
    subprocess.run(line, check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    given = parser.parse_args()
    clock = (lambda: sum(os.times()[:4])) if given.cpu_time else time.perf_counter
    warnings.simplefilter("ignore")

    def show(name, work, repeats=1):
        seconds = []
        for _ in range(repeats):
            start = clock()
            work()
            seconds.append(clock() - start)
        print(f"{name:52}{min(seconds):6.2f} s", flush=True)

    table, size = visits(given.rows), f"{given.rows:,} rows"
    with tempfile.TemporaryDirectory() as name:
        small, large = Path(name, "small.csv"), Path(name, "large.csv")
        visits(2000).to_csv(small, index=False)
        table.to_csv(large, index=False)
        show("2,000 rows, the command with no flag", lambda: command(small), 3)
        show("2,000 rows, the command with all", lambda: command(small, *FLAGS), 3)
        show(f"{size}, surefoot.audit", lambda: ours(table))
        show(f"{size}, the command", lambda: command(large, *FLAGS))
        show(f"{size}, the command with a report", lambda: command(large, *FLAGS, "--out", name))
        show(f"{size}, statsmodels, scikit-learn, dcurves", lambda: peers(table))


if __name__ == "__main__":
    main()

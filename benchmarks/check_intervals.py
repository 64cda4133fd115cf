"""How often the intervals from 300 checks hold, over fresh draws of the checked rows.

    python benchmarks/check_intervals.py NOISY_FOLDER [--draws 20]

Each draw trains `linear` on 1,200 of a set's rows, or all of fewer. Its true accuracy is taken on
the other rows, or else on the test set. Text enters as MiniLM features. Results
are appended to OUT/results.jsonl, so the same command resumes.
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from real_wrong_labels import BATCHES, SETS, dense_features
from scipy.stats import binomtest

import surefoot

ROWS = 1200


def one_draw(data: Path, seed: int, scratch: Path) -> dict:
    train, test = (pd.read_csv(data / name) for name in ("train.csv", "test.csv"))
    true = pd.read_csv(data / "truth.csv", index_col="id").label[train.id].to_numpy(str)
    x, test_x = dense_features(data)
    used, rest = np.split(np.random.default_rng(seed).permutation(len(x)), [ROWS])
    # The test set of trec is easier than its training rows, so it serves only where rows are few.
    held = (x[rest], true[rest]) if len(rest) else (test_x, test.label.to_numpy(str))
    given, true = train.label.to_numpy(str)[used], true[used]
    options = {
        "model": "linear",
        "seed": seed,
        "checked": scratch / "checks.csv",
        "progress": False,
    }
    done = []
    for count in BATCHES:
        rows = surefoot.review((x[used], given), next=count, **options)
        done.append(rows.assign(label=true[rows.id.astype(int)]))
        pd.concat(done).to_csv(options["checked"], index=False)
    is_known = np.isin(held[1], [*given, *pd.concat(done).label])
    held = held[0][is_known], held[1][is_known]
    with mock.patch("surefoot.runs.training.write_run_report"):  # drawing would take most time
        run = surefoot.train((x[used], given), test=held, out=scratch / "run", **options)
    random = pd.concat(done).query("drawn == 'random'")
    accuracy = run.noise["checked"]["accuracy"]
    hits = round(run.validation.accuracy * len(random)), (random.label != random.given_label).sum()
    figures = {}
    for name, value, (low, high), truth, count in (
        ("accuracy", accuracy["value"], accuracy["interval"], run.test.accuracy, hits[0]),
        ("wrong", run.noise["wrong"], run.noise["interval"], (given != true).mean(), hits[1]),
    ):
        binomial = np.ptp(binomtest(count, len(random)).proportion_ci(method="wilson"))
        figures[f"{name} holds"] = bool(low <= truth <= high)
        figures[f"{name} bias"] = value - truth
        figures[f"{name} width"] = (high - low) / binomial
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=20, help="of each set")
    parser.add_argument("--out", type=Path, default=Path("runs/check-intervals"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    given.out.mkdir(parents=True, exist_ok=True)
    log = given.out / "results.jsonl"
    log.touch()
    done = {(r["set"], r["seed"]) for r in map(json.loads, log.read_text().splitlines())}
    for seed in range(given.draws):
        for name in (name for name in SETS if (name, seed) not in done):
            with tempfile.TemporaryDirectory() as scratch:
                figures = one_draw(given.folder / name, seed, Path(scratch))
            with log.open("a") as stream:
                stream.write(json.dumps({"set": name, "seed": seed, **figures}) + "\n")
    table = pd.read_json(log, lines=True).drop(columns="seed")
    print(table.groupby("set").mean().round(3).to_string())
    print(f"\nAll {len(table)} draws:\n{table.drop(columns='set').agg(['mean', 'max']).T}")


if __name__ == "__main__":
    main()

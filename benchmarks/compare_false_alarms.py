"""How often `compare` tells two seeds of the default model apart, on Adult.

    python benchmarks/compare_false_alarms.py DATA_FOLDER [--seeds 6]

Each pair of seeds is compared on eight separate sets of 2,000 test rows.
"""

import argparse
import tempfile
import warnings
from itertools import combinations
from pathlib import Path

import pandas as pd

import surefoot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=6)
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    train, test = (pd.read_csv(given.folder / f"adult/{name}.csv") for name in ("train", "test"))
    options = {"label_column": "income", "test": test, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        seeds = range(given.seeds)
        runs = [surefoot.train(train[:5000], seed=n, out=f"{out}/{n}", **options) for n in seeds]
        found = [
            surefoot.compare(old, new, test[start : start + 2000])
            for old, new in combinations(runs, 2)
            for start in range(0, 16_000, 2000)
        ]
    print("test NLL by seed:", [round(run.test.recalibrated.nll, 4) for run in runs])
    table = pd.DataFrame([(own.verdict, own.is_no_worse) for own in found])
    print(table.set_axis(["verdict", "gate passed"], axis=1).value_counts().to_string())


if __name__ == "__main__":
    main()

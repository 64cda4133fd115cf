"""A table whose truth is known, and a person who answers from it."""

from pathlib import Path

import numpy as np
import pandas as pd

import surefoot

NAMES = np.array(["ant", "bee", "wasp"])


def insects(n, seed):
    """Most large wasps are called bees, a mistake that a model learns."""
    random = np.random.default_rng(seed)
    true = random.integers(3, size=n)
    x = np.c_[3.5 * np.eye(3)[true], np.zeros(n)] + random.normal(size=(n, 4))
    table = pd.DataFrame(x.round(3), columns=["a", "b", "c", "size"])
    given = np.where((true == 2) & (x[:, 3] > -0.7), 1, true)
    table.insert(0, "id", [f"s{seed}-{row}" for row in range(n)])
    return table.assign(label=NAMES[given]), pd.Series(NAMES[true], table.id)


DATA, TRUTH = insects(900, 0)
TEST = insects(1500, 1)[0].assign(label=insects(1500, 1)[1].values)
LINEAR = {"model": "linear", "test": TEST}


def answer(rows, path="checks.csv", truth=TRUTH):
    path = Path(path)
    rows.assign(label=truth[rows.id].values).to_csv(
        path, mode="a", header=not path.exists(), index=False
    )
    return path


def check(data=DATA, batches=(100, 60), truth=TRUTH, **given):
    for count in batches:
        given |= {"checked": "checks.csv", "next": count, "model": "linear", "progress": False}
        answer(surefoot.review(data, **given), truth=truth)
    return Path("checks.csv")

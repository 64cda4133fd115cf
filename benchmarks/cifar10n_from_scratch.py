"""CIFAR-10N's "worse" labels with `small` for 8 epochs, without checks and with 300.

    python benchmarks/cifar10n_from_scratch.py CIFAR10 LABELS.csv [--seeds 0 1 2]

A seed takes half an hour of one core. The same command resumes.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.recipe.options import Options

BATCH, CHECKS = 100, 300


def check_labels(path: Path, data: str, truth: pd.Series, options: dict) -> Path:
    done = [pd.read_csv(path)] if path.exists() else []
    while sum(map(len, done)) < CHECKS:
        rows = surefoot.review(data, checked=path, next=BATCH, **options)
        done.append(rows[["id", "drawn"]].assign(label=truth[rows.id].values))
        pd.concat(done).to_csv(path, index=False)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/cifar10n-from-scratch"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    given.out.mkdir(parents=True, exist_ok=True)
    train = read_corpus(given.cifar, Options()).train
    truth = pd.Series(train.labels, train.ids)
    for seed in given.seeds:
        options = {"label_file": given.labels, "model": "small", "seed": seed}
        options |= {"threads": given.threads, "progress": False}
        checks = check_labels(given.out / f"checks-{seed}.csv", given.cifar, truth, options)
        for name, more in (("checks", {"checked": checks}), ("no-checks", {})):
            out = given.out / f"{name}-{seed}"
            run = surefoot.train(given.cifar, epochs=8, out=out, **options, **more)
            audit = run.test.recalibrated
            print(
                f"seed {seed}, {name}: accuracy {audit.accuracy:.1%}, ECE {audit.ece:.3f}, "
                f"wrong {run.noise['wrong']:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()

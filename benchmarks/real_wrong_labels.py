"""What checks gain on ten sets of real wrong labels, beside the rivals.

    python benchmarks/real_wrong_labels.py DATA_FOLDER [--sets noisy/trec] [--arms checks-100]

An arm that ends in a number has so many answers, from truth.csv in batches of 25. For the arms
`no-labels`, give sets such as banking77. The same command resumes.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import label_rivals
import numpy as np
import pandas as pd
from real_sets import SETS, Log, RealSet, checked

import surefoot

PROMISED, SLIPS = 0.9, 0.1
ARMS = ("checks-0", "checks-100", "checks-300", "alone-300", "slips-300", "clean-slips-300")
ARMS += ("promise-300", "margin", "activelab")
VOTE_ARMS = ("votes-0", "votes-300", "best-source-300", "majority", "crowd_kit", "snorkel")


class Trial:
    """One set at one seed."""

    def __init__(self, real: RealSet, out: Path, seed: int, options: dict) -> None:
        self.real, self.out, self.seed = real, out, seed
        self.options = options | {"seed": seed, "progress": False}
        out.mkdir(parents=True, exist_ok=True)

    def measure(self, arm: str) -> dict:
        if hasattr(label_rivals, arm):
            return getattr(label_rivals, arm)(self.real, self.seed)
        kind, _, count = arm.rpartition("-")
        return getattr(self, kind.replace("-", "_"))(int(count))

    def checks(self, count: int) -> dict:
        return self._run("checks", count)

    def alone(self, count: int) -> dict:
        """The same answers, without the other rows."""
        path = checked(
            self.real, self.real.train_file, self.out / "checks.csv", count, **self.options
        )
        answers = pd.read_csv(path, dtype={"label": str}).drop_duplicates("id").set_index("id")
        return self._run("alone", 0, self.real.train.loc[answers.index].assign(label=answers.label))

    def slips(self, count: int) -> dict:
        return self._run("slips", count, slips=SLIPS)

    def clean_slips(self, count: int) -> dict:
        return self._run("clean", count, self.real.train.assign(label=self.real.truth), SLIPS)

    def votes(self, count: int) -> dict:
        return self._run("votes", count, votes=self.real.votes_file)

    def best_source(self, count: int) -> dict:
        """The source with the most right labels, and the checks that all the votes got."""
        real, votes = self.real, self.real.votes
        is_right = votes.label.to_numpy() == real.truth[votes.id].to_numpy()
        best = votes[votes.annotator == votes.annotator[is_right].mode()[0]].drop_duplicates("id")
        data = self._saved("best", real.train.assign(label=best.set_index("id").label))
        asked = self.options | {"votes": real.votes_file}
        path = checked(real, real.train_file, self.out / "votes.csv", count, **asked)
        return self._figures(
            self._train(f"best-{count}", data, checked=path, classes=self._classes())
        )

    def no_labels(self, count: int) -> dict:
        frame = self.real.train.drop(columns="label")
        return self._run("no-labels", count, frame, classes=self._classes())

    def rare_class(self, count: int) -> dict:
        """With no labels: how many answers name that class, and how many of its rows get it."""
        frame, rare = self.real.with_rare_class.drop(columns="label"), self.real.rare_class
        found = self._run("rare", count, frame, classes=self._classes())
        answers = pd.read_csv(self.out / f"rare-{count}.csv").drop_duplicates("id").label
        labels = pd.read_csv(self.out / f"rare-{count}/labels.csv", index_col="id").label
        recall = (labels[self.real.truth[labels.index] == rare] == rare).mean()
        return found | {"rare answers": int((answers == rare).sum()), "rare recall": recall}

    def promise(self, count: int) -> dict:
        aim = self.options | {"target_accuracy": PROMISED}
        path = checked(self.real, self.real.train_file, self.out / "promise.csv", count, **aim)
        run = self._train(f"promise-{count}", self.real.train_file, checked=path)
        try:
            decided = surefoot.load(run.out).decide(self.real.test, target_accuracy=PROMISED)
        except surefoot.InputError:
            return self._figures(run) | {"answered": 0.0}
        is_right = (decided.prediction.astype(str) == self.real.test.label)[~decided.abstain]
        kept = {"answered": len(is_right) / len(decided), "answered right": is_right.mean()}
        return self._figures(run) | kept

    def _run(self, name: str, count: int, frame=None, slips: float = 0.0, **options) -> dict:
        data = self.real.train_file if frame is None else self._saved(name, frame)
        if count:
            asked = self.options | options
            options["checked"] = checked(
                self.real, data, self.out / f"{name}.csv", count, slips, **asked
            )
        started = time.process_time()
        run = self._train(f"{name}-{count}", data, **options)
        return self._figures(run) | {"seconds": time.process_time() - started}

    def _classes(self) -> Path:
        (path := self.out / "classes.txt").write_text("\n".join(np.unique(self.real.truth)))
        return path

    def _saved(self, name: str, frame: pd.DataFrame, index: bool = True) -> Path:
        frame.to_csv(path := self.out / f"{name}-data.csv", index=index)
        return path

    def _train(self, name: str, data: Path, **options):
        options |= {
            "test": self._saved("test", self.real.test, index=False),
            "out": self.out / name,
        }
        return surefoot.train(data, **options, **self.options)

    def _figures(self, run) -> dict:
        audit = run.test.recalibrated
        found = {"accuracy": audit.accuracy, "ece": audit.ece, "verdict": audit.verdict}
        if not (run.out / "labels.csv").exists():
            return found
        labels = pd.read_csv(run.out / "labels.csv", index_col="id", dtype={"label": str})
        found |= {
            "right": self.real.share_right(labels.label),
            "claimed": labels.probability.mean(),
        }
        return found | {name: (run.noise or {}).get(name) for name in ("wrong", "interval")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--arms", nargs="*", default=ARMS + VOTE_ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=Path("runs/real-wrong-labels"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    log, options = Log(given.out), {"model": given.model} if given.model else {}
    for seed in given.seeds:
        for real in (RealSet(given.folder / name) for name in given.sets):
            trial = Trial(real, given.out / f"{real.name}-{seed}", seed, options)
            for arm in (a for a in given.arms if real.has_sources or a not in VOTE_ARMS):
                log.once(partial(trial.measure, arm), set=real.name, seed=seed, arm=arm)
    log.print("accuracy", "ece", "wrong", "right", "claimed", "answered", "rare recall")


if __name__ == "__main__":
    main()

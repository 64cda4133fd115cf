"""How often each promise is broken, in simulations and on real data.

    python benchmarks/guarantees.py DATA [--parts stages runs] [--trials 1000]

`stages` fits the decisions on drawn predictions, and judges them on the population that those were
drawn from. `runs` trains a model in every trial, so it also meets cross-fitting, chosen settings,
label files and checks. A promise that is out of reach is not broken, and answers nothing.
"""

import argparse
import os
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

import surefoot
from surefoot.calibration.audit import recalibrated_apart
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import fit_recalibrator
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.class_mix import ClassMix
from surefoot.decisions.evidence import GIVEN_LABELS, Basis, Evidence
from surefoot.decisions.sets import Sets
from surefoot.decisions.settings import DecisionSettings
from surefoot.labels.checks import Checks
from surefoot.labels.choosing import impurity, in_turn, random_among_next
from surefoot.learners.learner import Context
from surefoot.models.deciding import corrected, fit_decisions
from surefoot.progress import Progress
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare
from surefoot.runs.learning import learn

BASIS = Basis("rows", GIVEN_LABELS)
COVERAGE = 0.9


def judged(evidence, probs, truth, target, per_class=False):
    """`truth` has each row's chance of occurring with each class."""
    probs, truth = np.asfortranarray(probs), np.asfortranarray(truth / truth.sum())  # for speed
    abstention = Abstention.shown_by(evidence, target, per_class=per_class)
    sets = Sets.shown_by(evidence, COVERAGE, per_class=per_class)
    answered = ~abstention.decide(probs)["abstain"]
    is_wrong = probs.argmax(axis=1)[:, None] != np.arange(probs.shape[1])
    wrong, shares = (truth * is_wrong)[answered].sum(axis=0), truth.sum(axis=0)
    share = truth[answered].sum()
    broken = wrong.sum() > (1 - target) * share
    broken |= per_class and (wrong > (1 - target) * shares).any()
    covered = (truth * (probs >= sets.least)).sum(axis=0)
    covers = covered[shares.argmin()] / shares.min() if per_class else covered.sum()
    return broken, share, covers, not per_class and covers < sets.lower_bound


def when_first_promised(evidence, target, every):
    for count in range(every, len(evidence), every):
        first = Evidence(evidence.predictions.take(np.arange(count)), BASIS)
        if Abstention.shown_by(first, target, per_class=False).threshold:
            return first
    return evidence


def report(name, target, trials):
    broken, share, covers, below = np.mean(trials, axis=0)
    print(
        f"{name:58}{len(trials):6}{target:7.0%}{broken:8.1%}{share:10.1%}{covers:8.1%}{below:9.1%}",
        flush=True,
    )


def chosen(cases, words):
    return [case for case in cases.items() if any(word in case[0] for word in words)]


def drawn(chances, random):
    return (random.random(len(chances))[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


@dataclass
class Population:
    logits: np.ndarray
    truth: np.ndarray

    @classmethod
    def simulated(cls, shares, apart, rows=10_000):
        """The model is overconfident, and has some noise of its own."""
        random, classes = np.random.default_rng(0), len(shares)
        x = apart * np.eye(classes)[random.choice(classes, rows, p=shares)]
        exact = apart * (x + random.normal(size=x.shape)) + np.log(shares)
        return cls(1.5 * exact + random.normal(0, 0.5, x.shape), softmax(exact, axis=1))

    @classmethod
    def real(cls, logits, labels):
        return cls(logits.astype(float), np.eye(logits.shape[1])[labels.ravel()])

    def trial(self, seed, rows, target, method="temperature", copies=1, **asked):
        random = np.random.default_rng(seed)
        picked = random.integers(len(self.logits), size=rows)
        clusters = np.repeat(np.arange(rows), random.integers(1, copies + 1, rows))
        held = Predictions(drawn(self.truth[picked], random), self.logits[picked], True)
        held = replace(held.take(clusters), clusters=clusters if asked.get("tied", True) else None)
        recalibrator = fit_recalibrator(method, held)
        evidence = Evidence(recalibrated_apart(held, recalibrator), BASIS)
        if every := asked.get("looks_every"):
            evidence = when_first_promised(evidence, target, every)
        probs, truth, mixes = softmax(recalibrator.apply(self.logits), axis=1), self.truth, ()
        if shares := asked.get("shares"):
            truth = truth * shares / truth.sum(axis=0)
            if asked.get("adapt"):
                batch = probs[random.choice(len(probs), 1000, p=truth.sum(axis=1))]
                mixes = fit_decisions(DecisionSettings(adapt=True), evidence, batch)
            else:
                mixes = (ClassMix.toward(shares, evidence.predictions),)
        for mix in mixes:
            evidence = evidence.under(mix)
        return judged(
            evidence, corrected(mixes, probs), truth, target, asked.get("per_class", False)
        )


def stages(data, trials, words):
    four, churn = Population.simulated([0.25] * 4, 2.2), Population.simulated([0.95, 0.05], 1.5)
    cifar, imdb = (
        np.load(data / f"predictions/{n}.npz") for n in ("cifar10_resnet50_test", "imdb")
    )
    cifar = Population.real(cifar["logits"], cifar["labels"])
    imdb = Population.real(np.log(imdb["probs"].clip(1e-9)), imdb["labels"])
    skewed = [0.7, 0.1, 0.1, 0.1]
    cases = {
        "simulated, 2,000 rows": (four, 2000, 0.95, {}),
        "simulated, 200 rows": (four, 200, 0.9, {}),
        "simulated, 500 rows, each up to 9 times": (four, 500, 0.9, {"copies": 9}),
        "  the same, taken for independent": (four, 500, 0.9, {"copies": 9, "tied": False}),
        "simulated, 500 rows, vector scaling": (four, 500, 0.9, {"method": "vector"}),
        "simulated, 500 rows, isotonic": (four, 500, 0.9, {"method": "isotonic"}),
        "simulated, 5% churners, per class": (churn, 4000, 0.9, {"per_class": True}),
        "simulated, 5% churners, stated as 30%": (churn, 4000, 0.9, {"shares": [0.7, 0.3]}),
        "simulated, a changed mix, adapted": (four, 2000, 0.95, {"shares": skewed, "adapt": True}),
        "CIFAR-10, 2,000 rows": (cifar, 2000, 0.98, {}),
        "CIFAR-10, 200 rows": (cifar, 200, 0.95, {}),
        "CIFAR-10, 5,000 rows, per class": (cifar, 5000, 0.95, {"per_class": True}),
        "IMDb, 2,000 rows": (imdb, 2000, 0.95, {}),
        "IMDb, 200 rows": (imdb, 200, 0.9, {}),
        "IMDb, up to 300 rows, stopping at the first promise": (
            imdb,
            300,
            0.95,
            {"looks_every": 10},
        ),
    }
    for name, (population, rows, target, asked) in chosen(cases, words):
        report(name, target, [population.trial(s, rows, target, **asked) for s in range(trials)])


def blobs(random, rows):
    x = 2.2 * np.eye(3, 10)[random.integers(3, size=rows)] + random.normal(size=(rows, 10))
    chances = softmax(2.2 * x[:, :3], axis=1)
    return x.astype(np.float32), drawn(chances, random), chances


def noisy_blobs(random, rows):
    """A run finds that 30% of these labels are redrawn, and relabels. The promise is of them."""
    x = 3.5 * np.eye(3, 10)[random.integers(3, size=rows)] + random.normal(size=(rows, 10))
    chances = 0.7 * softmax(3.5 * x[:, :3], axis=1) + 0.1
    return x.astype(np.float32), drawn(chances, random), chances


def resplit(frame):
    """Training rows are drawn with replacement, so the whole table is their population."""
    labels = np.unique(frame.pop("label"), return_inverse=True)[1]
    x = pd.get_dummies(frame).fillna(0).to_numpy(np.float32)
    x = np.sign(x) * np.log1p(np.abs(x))

    def draw(random, rows):
        picked = random.integers(len(x), size=rows)
        return x[picked], labels[picked], np.eye(labels.max() + 1)[labels[picked]]

    return draw


def dropped_suspects(x, y, random):
    suspect = surefoot.score((x, y), model="linear", progress=False).suspect
    pd.DataFrame({"id": np.flatnonzero(suspect), "label": "drop"}).to_csv("drop.csv", index=False)
    return x, y, {"label_file": "drop.csv"} if suspect.any() else {}


def checked(x, y, random):
    """A third of class 0 is labelled 1. Of 300 checks, half are chosen for being doubtful."""
    given = np.where((y == 0) & (random.random(len(y)) < 1 / 3), 1, y)
    probs = softmax(np.c_[x, np.ones(len(x))] @ _least_squares(x, y), axis=1)
    checks = Checks.none()
    for _ in range(3):
        unchecked = np.setdiff1d(np.arange(len(y)), checks.rows)
        is_random = random_among_next(100, max(0, 100 - checks.random.sum()), random)
        doubtful = unchecked[np.argsort(-impurity(probs[unchecked]))]
        rows = np.r_[checks.rows, in_turn(is_random, unchecked, doubtful, random)]
        checks = Checks(rows, y[rows], np.r_[checks.random, is_random])
    how = np.where(checks.random, "random", "chosen")
    table = pd.DataFrame({"id": checks.rows, "label": checks.answers, "drawn": how})
    table.to_csv("checks.csv", index=False)
    return x, given, {"checked": "checks.csv"}


def _least_squares(x, y):
    return np.linalg.lstsq(np.c_[x, np.ones(len(x))], np.eye(y.max() + 1)[y])[0]


def copied(x, y, random):
    rows = np.repeat(np.arange(len(y)), random.integers(1, 6, len(y)))
    return x[rows], y[rows], {}


def run_trial(seed, draw, rows, target, change, options):
    random = np.random.default_rng(seed)
    x, y, files = (
        change(*draw(random, rows)[:2], random) if change else (*draw(random, rows)[:2], {})
    )
    job = prepare((x, y), request(None, {"model": "linear", "seed": seed} | options | files))
    with job.learner.machine():
        learnt = learn(job, lambda train: Context(), Progress())
        new, _, truth = draw(random, 10_000)
        model = learnt.classifier
        evidence = learnt.held_out.evidence(model.stages[0] if model.stages else None)
        return judged(evidence, model.predict(new), truth, target)


def runs(data, trials, words):
    adult = resplit(pd.read_csv(data / "adult/train.csv").rename(columns={"income": "label"}))
    network = {"model": "mlp", "epochs": 8, "val_fraction": 0.3}
    cases = {
        "simulated, 200 rows": (blobs, 200, 0.9, None, {}),
        "simulated, 1,000 rows, suspects dropped": (blobs, 1000, 0.92, dropped_suspects, {}),
        "simulated, 1,000 rows, wrong labels, 300 checks": (blobs, 1000, 0.88, checked, {}),
        "simulated, 400 rows, each up to 5 times": (blobs, 400, 0.9, copied, {}),
        "simulated, 1,500 rows, relabelled by the run": (noisy_blobs, 1500, 0.79, None, {}),
        "Adult, 200 rows": (adult, 200, 0.85, None, {}),
        "Adult, 1,000 rows, suspects dropped": (adult, 1000, 0.9, dropped_suspects, {}),
        "Adult, 1,000 rows, wrong labels, 300 checks": (adult, 1000, 0.85, checked, {}),
        "Adult, 400 rows, each up to 5 times": (adult, 400, 0.85, copied, {}),
        "Adult, 1,000 rows, a network's best checkpoint": (adult, 1000, 0.85, None, network),
        "Adult, 500 rows, the blend": (adult, 500, 0.9, None, {"model": "blend"}),
    }
    for name, (draw, rows, target, change, options) in chosen(cases, words):
        found = [run_trial(seed, draw, rows, target, change, options) for seed in range(trials)]
        report(f"trained: {name}", target, found)


def main():
    parts = {part.__name__: part for part in (stages, runs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--cases", nargs="+", default=[""], help="words from their names")
    given = parser.parse_args()
    data = given.data.resolve()
    warnings.simplefilter("ignore")
    print(f"{'':58}trials target  broken  answered  covers  under its bound")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["SUREFOOT_CACHE"] = folder
        for name in given.parts:
            parts[name](data, given.trials, given.cases)


if __name__ == "__main__":
    main()

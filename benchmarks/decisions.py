"""Prediction sets beside MAPIE's, the correction for a changed class mix, and the time of one call.

    python benchmarks/decisions.py DATA [--parts sets noisy adapt latency]

DATA holds clinc150/, predictions/, noisy/ and adult/. Runs are kept in OUT, so the same command
resumes. It needs the extra `benchmarks`.
"""

import argparse
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from real_sets import RealSet
from real_wrong_labels import Trial
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

import surefoot
from surefoot.calibration.audit import recalibrated_apart
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import fit_recalibrator, recalibrated
from surefoot.decisions.evidence import GIVEN_LABELS, Basis, Evidence
from surefoot.decisions.sets import Sets
from surefoot.decisions.settings import DecisionSettings
from surefoot.models.classifier import evidence_of
from surefoot.models.deciding import corrected, fit_decisions

BASIS = Basis("rows", GIVEN_LABELS)
SCORES = ("lac", "aps", "raps", "top_k")


class Given(ClassifierMixin, BaseEstimator):
    """Its inputs are the probabilities, so MAPIE gets the very ones that Surefoot does."""

    def fit(self, probs, labels=None):
        self.classes_, self.n_features_in_ = np.arange(probs.shape[1]), probs.shape[1]
        return self

    def predict_proba(self, probs):
        return probs

    def predict(self, probs):
        return probs.argmax(axis=1)


def mapie_sets(probs, labels, new, coverage, score):
    peer = SplitConformalClassifier(Given().fit(probs), coverage, score, random_state=0)
    # Its sets are smallest where the last class is left to chance.
    settings = {"include_last_label": "randomized"} if "aps" in score else None
    return peer.conformalize(probs, labels).predict_set(new, settings)[1][:, :, 0]


def own_sets(probs, labels, new, coverage):
    evidence = Evidence(Predictions(labels, probs, False), BASIS)
    return new >= Sets.shown_by(evidence, coverage, per_class=False).least


def judged(inside, labels):
    return inside[np.arange(len(labels)), labels].mean(), inside.sum(axis=1).mean()


def cifar10(data):
    files = [np.load(data / f"predictions/cifar10_resnet50_{s}.npz") for s in ("val", "test")]
    return [Predictions(file["labels"].ravel(), file["logits"], True) for file in files]


def clinc150(data, out):
    """The probabilities for validation and test, of a model that trained on neither."""
    folder = data / "clinc150"
    run = surefoot.train(folder / "train.csv", out=out / "clinc150", progress=False)
    model = surefoot.load(run)
    rows = pd.concat([pd.read_csv(folder / f"{split}.csv") for split in ("val", "test")])
    if not (stored := out / "clinc150.npy").exists():
        np.save(stored, model.predict(rows.text.tolist()))
    return np.load(stored), np.array([*map(model.classes.index, rows.label)])


def sets(data, out, trials=50):
    val, test = cifar10(data)
    temperature = fit_recalibrator("temperature", val)
    logits = temperature.apply(np.concatenate([val.values, test.values]))
    pools = {
        "CIFAR-10": (softmax(logits, axis=1), np.r_[val.labels, test.labels], len(val.labels)),
        "CLINC150": (*clinc150(data, out), 3000),
    }
    print("data      asked  method       covers  size   Surefoot's size at that coverage   ms")
    for name, (probs, labels, held) in pools.items():
        for coverage in (0.9, 0.95, 0.99):
            found = defaultdict(list)
            for trial in range(trials):
                fit, new = np.split(np.random.default_rng(trial).permutation(len(labels)), [held])
                given = probs[fit], labels[fit], probs[new], coverage
                own = np.sort(probs[new, labels[new]])
                for method in ("Surefoot", *SCORES):
                    began = time.process_time()
                    inside = (
                        own_sets(*given) if method == "Surefoot" else mapie_sets(*given, method)
                    )
                    seconds = time.process_time() - began
                    covers, size = judged(inside, labels[new])
                    equal = (probs[new] >= own[round((1 - covers) * len(new))]).sum(axis=1).mean()
                    found[method].append((covers, size, equal, 1000 * seconds))
            for method, rows in found.items():
                covers, size, equal, ms = np.mean(rows, axis=0)
                method = method if method == "Surefoot" else f"MAPIE {method}"
                print(
                    f"{name}  {coverage:.2f}   {method:12} {covers:.4f}  {size:.3f}  {equal:.3f}"
                    f"{ms:35.1f}",
                    flush=True,
                )


def noisy(data, out, seeds=5):
    """Coverage of the true class by 90% sets. MAPIE has the held-out rows' labels as given."""
    print("set   seed  rests on  Surefoot covers, size  MAPIE on given labels covers, size")
    for seed in range(seeds):
        for name in ("trec", "news"):
            trial = Trial(RealSet(data / "noisy" / name), out / f"{name}-{seed}", seed, {})
            test = trial.real.test
            trial.checks(300), trial.checks(0)
            checked, plain = (surefoot.load(trial.out / arm) for arm in ("checks-300", "checks-0"))
            labels = np.array([*map(checked.classes.index, test.label)])
            table = checked.decide(test, coverage=0.9)
            inside = np.array([[c in s.split("|") for c in checked.classes] for s in table["set"]])
            given = evidence_of(plain, DecisionSettings())
            peer = mapie_sets(given.probs, given.labels, plain.predict(test), 0.9, "lac")
            figures = (f"{x:.3f}" for found in (inside, peer) for x in judged(found, labels))
            checks = len(evidence_of(checked, DecisionSettings()))
            print(name, seed, checks, *figures, sep="     ", flush=True)


def plain_em(probs, before):
    shares = before
    for _ in range(200):
        moved = probs * (shares / before)
        shares = (moved / moved.sum(axis=1, keepdims=True)).mean(axis=0)
    return moved


def adapt(data, out, trials=200):
    """Error in %, of `surefoot decide --adapt` and of rivals on the same probabilities."""
    val, test = cifar10(data)
    recalibrator = fit_recalibrator("auto", val)
    evidence = Evidence(recalibrated_apart(val, recalibrator), BASIS)
    probs, before = recalibrated(test, recalibrator).probs(), evidence.probs.mean(axis=0)
    print("mix            rows  as is  adapted  plain EM  true shares known  batches made worse")
    for concentration in (0.1, 1, None):
        for rows in (100, 1000, 5000):
            random, errors = np.random.default_rng(0), []
            for _ in range(trials):
                shares = random.dirichlet([concentration] * 10) if concentration else np.ones(10)
                chances = shares[test.labels] / shares[test.labels].sum()
                batch = random.choice(len(probs), rows, p=chances)
                seen = probs[batch]
                mended = corrected(
                    fit_decisions(DecisionSettings(adapt=True), evidence, seen), seen
                )
                arms = seen, mended, plain_em(seen, before), seen * shares / before
                errors.append([100 * (p.argmax(axis=1) != test.labels[batch]).mean() for p in arms])
            worse = np.mean([adapted > as_is for as_is, adapted, *_ in errors])
            mix = f"Dirichlet {concentration}" if concentration else "unchanged"
            means = "".join(f"{error:9.2f}" for error in np.mean(errors, axis=0))
            print(f"{mix:14}{rows:5}{means}{worse:20.1%}", flush=True)


def latency(data, out, calls=300):
    """Medians in ms of one row through `model.decide`, after a first call that fits the stages."""
    print("input  model   predict  decide  (CPU time)")
    cases = {
        "table": (data / "adult", {"label_column": "income"}),
        "text": (data / "banking77", {"label_column": "category", "encoder": "none"}),
    }
    for kind, (folder, options) in cases.items():
        run = surefoot.train(folder / "train.csv", out=out / kind, progress=False, **options)
        model, rows = surefoot.load(run), pd.read_csv(folder / "test.csv", nrows=calls)
        rows = rows.drop(columns=options["label_column"])
        costs = pd.DataFrame(1 - np.eye(len(model.classes)), model.classes, model.classes)
        costs.assign(ask=0.2).to_csv(out / "costs.csv", index_label="true")
        settings = {"target_accuracy": 0.95, "coverage": 0.95, "costs": out / "costs.csv"}
        times = []
        for row in range(calls):
            one = rows.iloc[[row]] if kind == "table" else [rows.text[row]]
            began = time.perf_counter()
            model.predict(one)
            between, cpu = time.perf_counter(), time.process_time()
            model.decide(one, **settings)
            times.append(
                (between - began, time.perf_counter() - between, time.process_time() - cpu)
            )
        medians = (f"{1000 * median:.2f}" for median in np.median(times, axis=0))
        print(kind, run.to_dict()["options"]["model"], *medians, sep="   ", flush=True)


def main():
    parts = {part.__name__: part for part in (sets, noisy, adapt, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--out", type=Path, default=Path("runs/decisions"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.parts:
        parts[name](given.data, given.out)


if __name__ == "__main__":
    main()

"""Unfamiliar inputs and `surefoot monitor` on public data, beside confidence alone.

    python benchmarks/monitoring.py FOLDER [PART ...] [--runs DIR] [--trials N]

FOLDER holds clinc150/, banking77/, adult/, tables/, flowers/, cifar10/, noisy/ and machine/. Runs
and their predictions are kept in DIR. The parts are scope, topics, left-out, alarms, mix and cost.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import surefoot
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Temperature
from surefoot.data.samples import Split
from surefoot.decisions.evidence import Evidence
from surefoot.decisions.monitoring import Batch, Drift, chances_of_being_right, judge
from surefoot.decisions.settings import DecisionSettings
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.learners.learner import Context, logits_of
from surefoot.models.classifier import evidence_of, unfamiliarity
from surefoot.models.deciding import fit_decisions
from surefoot.models.reference import cell_counts, make_reference
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare

RUNS = {
    "clinc150": ("clinc150", {}),
    "clinc150-terms": ("clinc150", {"encoder": "none"}),
    "adult": ("adult", {"label_column": "income", "model": "boosting"}),
}
LEFT_OUT = {
    "flowers": {},
    "tables/segment": {"model": "boosting"},
    "tables/vehicle": {"model": "boosting"},
    "banking77": {"label_column": "category", "model": "linear"},
    "fashion-mnist": {"model": "small", "epochs": 2, "train_size": 12_000},
    "cifar10": {"model": "small", "epochs": 3, "train_size": 12_000},
}
WITHOUT_TOPICS = ("noisy/sentiment", "machine/media_bias", "machine/politeness")
BATCH = 1000
PROMISES = DecisionSettings(target_accuracy=0.9, coverage=0.9)


def model_of(name):
    data, options = RUNS[name]
    return surefoot.load(
        surefoot.train(ARGS.folder / data, out=ARGS.runs / name, progress=False, **options)
    )


def predicted(name, file="test"):
    """Probabilities, scores of unfamiliarity, and labels."""
    path = ARGS.runs / f"{name}-{file}.npz"
    if not path.is_file():
        model = model_of(name)
        source = ARGS.folder / RUNS[name][0] / f"{file}.csv"
        blocks = list(model.blocks(source, partial(unfamiliarity, model)))
        labels = [c for block, _ in blocks if block.labels is not None for c in block.labels]
        np.savez(
            path,
            np.concatenate([own["probabilities"] for _, own in blocks]),
            np.concatenate([own["score"] for _, own in blocks]),
            np.array([model.classes.index(label) for label in labels]),
        )
    return tuple(np.load(path).values())


def separation(held_out, usual, strange):
    """AUROC; the share caught at exactly 5% false alarms; both rates at the held-out limit."""
    auroc = roc_auc_score([0] * len(usual) + [1] * len(strange), np.r_[usual, strange])
    limit = np.sort(held_out)[int(np.ceil(0.95 * (len(held_out) + 1))) - 1]
    caught = (strange > np.quantile(usual, 0.95)).mean()
    return auroc, caught, (usual > limit).mean(), (strange > limit).mean()


def show(name, figures):
    auroc, caught, false, flagged = figures
    print(
        f"{name:34} AUROC {auroc:.3f}, caught at 5%: {caught:.1%}; as shipped: {false:.1%} false "
        f"alarms, {flagged:.1%} caught",
        flush=True,
    )


def scope():
    for name in ("clinc150", "clinc150-terms"):
        model, usual, strange = model_of(name), predicted(name), predicted(name, "out_of_scope")
        show(name, separation(model.reference.detector.held_out, usual[1], strange[1]))
        probs = evidence_of(model, PROMISES).probs, usual[0], strange[0]
        show("  confidence alone", separation(*(-own.max(axis=1) for own in probs)))


def topics():
    """Where the classes are no topics, only the distance can tell an off-topic text."""
    strange = pd.read_csv(ARGS.folder / "clinc150" / "out_of_scope.csv")[["text"]]
    for data in (ARGS.folder / name for name in WITHOUT_TOPICS):
        model = surefoot.load(surefoot.train(data, out=ARGS.runs / data.name, progress=False))
        usual = pd.read_csv(data / "test.csv")[["text"]][:BATCH]
        false, caught = (model.decide(own).unfamiliar.mean() for own in (usual, strange))
        print(f"{data.name:34} as shipped: {false:.1%} false alarms, {caught:.1%} caught")


def reference_of(train, held, logits, encoder, columns):
    held_out = held.rows, Predictions(held.labels, logits, True), np.ones(len(held), bool)
    return make_reference(train, [Split(train, held, 0)], held_out, encoder, columns)


def left_out():
    """Classes are left out of training in turn. The rest is split 60, 20, 20."""
    for name, options in LEFT_OUT.items():
        data = ARGS.folder / name if (ARGS.folder / name).exists() else name
        job = prepare(data, request("standard" if "epochs" in options else None, options))
        rows, classes, figures = job.rows.train, len(job.rows.classes), []
        turns = np.array_split(np.random.default_rng(0).permutation(classes), min(classes, 7))
        for turn in turns[: 2 if len(rows) > 5000 else None]:
            is_out = np.isin(rows.labels, turn)
            known = rows.take(~is_out)
            codes = np.unique(known.labels, return_inverse=True)[1]
            known = replace(known, targets=Targets(codes, classes - len(turn)))
            fifth = np.random.default_rng(turn[0]).permutation(len(known)) % 5
            train, held, usual = (
                known.take(which) for which in (fifth > 1, fifth == 0, fifth == 1)
            )
            with job.learner.machine():
                model = job.learner.fit(train, Context(validation=held)).model
            logits = [logits_of(model, own) for own in (held, usual, rows.take(is_out))]
            encoder, columns = job.encoding.encoder, job.rows.corpus.columns
            detector = reference_of(train, held, logits[0], encoder, columns).detector
            scores = [
                detector.scores(detector.distances(own.part.inputs[own.rows]), theirs)
                for own, theirs in zip((usual, rows.take(is_out)), logits[1:], strict=True)
            ]
            scaling = Temperature.fit(Predictions(held.labels, logits[0], True))
            doubts = (-softmax(scaling.apply(own), axis=1).max(axis=1) for own in logits)
            figures.append([separation(detector.held_out, *scores), separation(*doubts)])
        for title, own in zip((name, "  confidence alone"), np.mean(figures, axis=0), strict=True):
            show(title, own)


def alarms():
    """With the run's own held-out rows, and with those drawn anew from them and the test rows."""
    random = np.random.default_rng(0)
    for name in RUNS:
        model, (probs, scores, labels) = model_of(name), predicted(name)
        own, reference = evidence_of(model, PROMISES), model.reference
        size, pooled = len(own), np.r_[reference.detector.held_out, scores]
        all_probs, all_labels = np.r_[own.probs, probs], np.r_[own.labels, labels]
        raws = [next(model.reader.blocks(frame)).raw for frame in frames(name)]
        strange = predicted(name, "out_of_scope") if len(raws) > 1 else None
        for resplit, off_topic in ((False, 0), (True, 0), (False, 100))[: 3 if strange else 2]:
            raised = []
            for trial in range(ARGS.trials):
                if resplit or not trial:
                    order = random.permutation(len(pooled)) if resplit else np.arange(len(pooled))
                    held, rest = order[:size], order[size:]
                    limit = replace(reference.detector, held_out=pooled[held]).limit(0.05)
                    rows = Predictions(all_labels[held], all_probs[held], False, model.classes)
                    evidence = Evidence(rows, own.basis, unfamiliar=pooled[held] > limit)
                    stages = fit_decisions(PROMISES, evidence)
                rows = random.choice(rest, BATCH - off_topic, replace=False)
                some, theirs = all_probs[rows], pooled[rows]
                # The columns of a resplit batch are those of as many test rows.
                parts = [raws[0].take(random.choice(len(probs), BATCH) if resplit else rows - size)]
                if off_topic:
                    others = random.choice(len(strange[0]), off_topic, replace=False)
                    some, theirs = (
                        np.r_[some, strange[0][others]],
                        np.r_[theirs, strange[1][others]],
                    )
                    parts.append(raws[1].take(others))
                drifts = [
                    Drift(
                        h, 1, sum(cell_counts(p, h.column, h.edges, model.encoder) for p in parts)
                    )
                    for h in reference.histograms
                ]
                known = np.full(BATCH, NO_LABEL)
                known[: 0 if off_topic else 200] = all_labels[rows[: 0 if off_topic else 200]]
                result = judge(Batch(some, known, theirs > limit, drifts), evidence, stages)
                raised.append(
                    {"any": result["alarm"]} | {c["name"]: c["alarm"] for c in result["checks"]}
                )
            what = "10% off-topic" if off_topic else "resplit" if resplit else "test rows"
            rates = ", ".join(f"{n} {rate:.1%}" for n, rate in pd.DataFrame(raised).mean().items())
            print(f"{name}, {what}: {rates}", flush=True)


def frames(name):
    files = (ARGS.folder / RUNS[name][0] / f"{file}.csv" for file in ("test", "out_of_scope"))
    return [pd.read_csv(file, dtype=str, keep_default_na=False) for file in files if file.exists()]


def mix():
    """Batches drawn from the test rows, with class shares from a Dirichlet distribution."""
    random = np.random.default_rng(0)
    for name in RUNS:
        evidence, (probs, _, labels) = evidence_of(model_of(name), PROMISES), predicted(name)
        accuracy, counts = (evidence.probs.argmax(1) == evidence.labels).mean(), np.bincount(labels)
        for concentration in (1, 0.1):
            errors = []
            for _ in range(200):
                chances = (random.dirichlet([concentration] * len(counts)) / counts)[labels]
                rows = random.choice(len(labels), BATCH, p=chances / chances.sum())
                ours = chances_of_being_right(probs[rows], evidence).mean()
                true = (probs[rows].argmax(axis=1) == labels[rows]).mean()
                errors.append(np.abs(np.array([ours, probs[rows].max(1).mean(), accuracy]) - true))
            rivals = ("estimate", "mean confidence", "held-out accuracy")
            figures = ", ".join(
                f"{rival} {100 * own.mean():.1f} points ({(own <= 0.02).mean():.0%} within 2)"
                for rival, own in zip(rivals, np.transpose(errors), strict=True)
            )
            print(f"{name}, Dirichlet {concentration}: {figures}", flush=True)


def cost():
    """CPU time of making a run's reference, and what the flag adds to one row's decision."""
    for name, (data, options) in RUNS.items():
        model, job = model_of(name), prepare(ARGS.folder / data, request(None, options))
        rows = job.rows.train
        is_held = np.arange(len(rows)) % 5 == 0
        logits = logits_of(model.model, rows.take(is_held))
        began = time.process_time()
        reference_of(
            rows.take(~is_held), rows.take(is_held), logits, model.encoder, job.read.columns
        )
        seconds, row, times = time.process_time() - began, frames(name)[0][:1], []
        for own in (model, replace(model, reference=None)):
            own.decide(row, target_accuracy=0.9)
            began = time.process_time()
            for _ in range(100):
                own.decide(row, target_accuracy=0.9)
            times.append(10 * (time.process_time() - began))
        size = (ARGS.runs / name / "reference.safetensors").stat().st_size / 1e6
        print(
            f"{name}: {size:.1f} MB in {seconds:.1f} s; one row {times[0]:.1f} ms, and "
            f"{times[1]:.1f} ms without the flag"
        )


if __name__ == "__main__":
    measures = scope, topics, left_out, alarms, mix, cost
    parts = {part.__name__.replace("_", "-"): part for part in measures}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=Path, default=Path("runs/monitoring"))
    parser.add_argument("--trials", type=int, default=1000)
    ARGS = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    for part in ARGS.parts:
        parts[part]()

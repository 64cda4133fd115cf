"""The default model beside the quick ones, the networks and scikit-learn, on test files.

    python benchmarks/models.py FOLDER [SET ...] [--only-default] [--threads 2]

FOLDER holds tables/, adult/, banking77/, clinc150/, noisy/trec/ and flowers/. Surefoot runs as a
command, so its time includes starting, reading and the report. Only pretrained features are cached.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from real_sets import RealSet
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import surefoot
from surefoot.features.encoding import in_view
from surefoot.files.cache import cache_folder
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare

TABLES = ("credit", "vehicle", "segment", "spambase", "adult")
TEXTS = ("banking77", "clinc150", "trec")
LABELS = {"adult": "income", "banking77": "category"}
PHOTOS_A_CLASS = 60


def laid_out(folder, name, scratch):
    """A folder with the set's splits."""
    if name == "trec":
        real = RealSet(folder / "noisy/trec")
        real.train.assign(label=real.truth).to_csv(scratch / "train.csv")
        real.test.to_csv(scratch / "test.csv", index=False)
        return scratch
    if name == "flowers":
        for kind in sorted(path for path in (folder / name).iterdir() if path.is_dir()):
            files = np.random.default_rng(0).permutation(sorted(kind.glob("*.jpg")))
            for place, file in enumerate(files):
                link = scratch / ("train" if place < PHOTOS_A_CLASS else "test") / kind.name
                link.mkdir(parents=True, exist_ok=True)
                (link / file.name).symlink_to(file)
        return scratch
    return folder / name if (folder / name).is_dir() else folder / "tables" / name


def ours(data, flags):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "encoded").symlink_to(cache_folder("encoded"))
        command = [sys.executable, "-m", "surefoot", "train", data, *flags, "--json"]
        done = subprocess.run(
            [*command, "--out", Path(scratch, "run")],
            env={**os.environ, "SUREFOOT_CACHE": scratch},
            capture_output=True,
        )
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    audit = json.loads(done.stdout)["test"]["recalibrated"]
    return audit["accuracy"], audit["nll"], audit["ece"], audit["verdict"]


def theirs(model, train, labels, test, test_labels):
    probs = model.fit(train, labels).predict_proba(test)
    audit = surefoot.audit(np.searchsorted(model.classes_, test_labels), probs=probs.clip(1e-15))
    return audit.accuracy, audit.nll, audit.ece, audit.verdict


def rivals(name, data, label):
    """Each with its inputs. Pretrained features are computed here, and so reach the cache."""
    if name in (*TEXTS, "flowers"):
        job = prepare(data, request(None, {"label_column": label} if name in TEXTS else {}))
        splits = [in_view(s, "features") for s in (job.rows.train, job.rows.val, job.rows.test)]
        train, _, test = ((s.part.inputs[s.rows], s.labels) for s in splits)
        regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
        yield "logistic regression on the pretrained features", regression, *train, *test
    if name == "flowers":
        return
    train, test = (pd.read_csv(data / f"{split}.csv") for split in ("train", "test"))
    if name in TEXTS:
        terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        model = make_pipeline(terms, LogisticRegression(C=20, max_iter=300))
        yield (
            "TF-IDF and logistic regression",
            model,
            train.text,
            train[label],
            test.text,
            test[label],
        )
        return
    inputs = train.columns.drop(label)
    categories = dict.fromkeys(train[inputs].select_dtypes(exclude="number"), "category")
    splits = [x for s in (train, test) for x in (s[inputs].astype(categories), s[label])]
    numbers = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
        sparse_threshold=0,
    )
    yield "HistGradientBoostingClassifier", HistGradientBoostingClassifier(random_state=0), *splits
    yield (
        "200 extra trees",
        make_pipeline(numbers, ExtraTreesClassifier(200, random_state=0)),
        *splits,
    )
    yield "logistic regression", make_pipeline(numbers, LogisticRegression(max_iter=300)), *splits


def report(name, model, measure, *arguments):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    accuracy, nll, ece, verdict = measure(*arguments)
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    print(
        f"{name}, {model}: accuracy {accuracy:.4f}, NLL {nll:.3f}, ECE {ece:.3f} ({verdict}), "
        f"{wall:.0f} s ({cpu:.0f} s of CPU)",
        flush=True,
    )


def compare(name, data, given):
    label, flags = LABELS.get(name, "label"), ["--threads", given.threads]
    flags += ["--label-column", label] if name in LABELS else []
    for rival, *arguments in list(rivals(name, data, label)):
        if not given.only_default:
            report(name, rival, theirs, *arguments)
    report(name, "the default", ours, data, flags)
    network = "mlp" if name in TABLES else "bag" if name in TEXTS else "hf:facebook/dinov2-small"
    for model in (
        () if given.only_default else ("boosting" if name in TABLES else "linear", network)
    ):
        report(name, f"--model {model}", ours, data, [*flags, "--model", model])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=[*TABLES, *TEXTS, "flowers"])
    parser.add_argument("--only-default", action="store_true")
    parser.add_argument("--threads", default="2")
    given = parser.parse_args()
    for name in given.sets:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, laid_out(given.folder.resolve(), name, Path(scratch)), given)

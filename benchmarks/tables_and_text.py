"""Adult and Banking77 with Surefoot's defaults, beside scikit-learn's baselines, on the test files.

    python benchmarks/tables_and_text.py FOLDER {adult,banking77} [--model hf:NAME] [--seed 0]

FOLDER holds adult/ and banking77/, each with train.csv and test.csv. Surefoot runs as a command
with an empty cache, so its time includes starting, reading, encoding and the report.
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
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import surefoot

LABELS = {"adult": "income", "banking77": "category"}


def ours(folder, label, flags):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "surefoot", "train", folder, "--label-column", label]
        printed = subprocess.check_output(
            [*command, *flags, "--recipe=standard", "--out", Path(scratch, "run"), "--json"],
            env={**os.environ, "SUREFOOT_CACHE": scratch},
        )
    audit = json.loads(printed)["test"]["recalibrated"]
    return audit["accuracy"], audit["ece"]


def baseline(folder, label):
    train, test = (pd.read_csv(folder / f"{split}.csv") for split in ("train", "test"))
    if "text" in train:
        terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        model, inputs = make_pipeline(terms, LogisticRegression(C=20, max_iter=300)), "text"
    else:
        model, inputs = HistGradientBoostingClassifier(random_state=0), train.columns.drop(label)
        categories = dict.fromkeys(train[inputs].select_dtypes(exclude="number"), "category")
        train, test = train.astype(categories), test.astype(categories)
    probs = model.fit(train[inputs], train[label]).predict_proba(test[inputs])
    labels = np.searchsorted(model.classes_, test[label])
    return (probs.argmax(axis=1) == labels).mean(), surefoot.metrics.ece(labels, probs=probs)


def report(name, measure, *arguments):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    accuracy, ece = measure(*arguments)
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    print(f"{name}: accuracy {accuracy:.4f}, ECE {ece:.4f}, {wall:.0f} s ({cpu:.0f} s of CPU)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("data", choices=LABELS)
    parser.add_argument("--model")
    parser.add_argument("--seed", default="0")
    given = parser.parse_args()
    folder, label = given.folder / given.data, LABELS[given.data]
    flags = ["--seed", given.seed, *(["--model", given.model] if given.model else [])]
    report(f"Surefoot, {given.model or 'default'}", ours, folder, label, flags)
    peer = "gradient boosting" if given.data == "adult" else "TF-IDF and logistic regression"
    report(f"scikit-learn, {peer}", baseline, folder, label)

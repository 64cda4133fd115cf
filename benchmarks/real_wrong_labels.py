"""Surefoot with 300 checks on five sets of real wrong labels, beside its rivals.

    python benchmarks/real_wrong_labels.py NOISY_FOLDER [--sets trec music] [--arms checks alone]

Each set's folder holds train.csv, test.csv and truth.csv, which answers the checks. Results are
appended to OUT/results.jsonl, so the same command resumes. It needs the extra `benchmarks`.
"""

import argparse
import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler, normalize

import surefoot
from surefoot.data.encoder import Effort
from surefoot.data.readers.sources import read_corpus
from surefoot.features.encoding import encoded
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained
from surefoot.recipe.options import Options

SETS = ("news", "sentiment", "music", "hausa", "trec")
BATCHES = (100, 100, 100)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class Trial:
    """One set at one seed. Each arm is a method that returns its figures on the test set."""

    def __init__(self, data: Path, out: Path, seed: int, options: dict) -> None:
        self.data, self.out, self.seed = data, out, seed
        self.options = options | {"seed": seed, "progress": False}
        self.train = pd.read_csv(data / "train.csv", index_col="id")
        self.truth = pd.read_csv(data / "truth.csv", index_col="id").label
        self.test_labels = pd.read_csv(data / "test.csv").label
        out.mkdir(parents=True, exist_ok=True)

    def checks_file(self) -> Path:
        path = self.out / "checks.csv"
        done = [pd.read_csv(path)] if path.exists() else []
        for count in BATCHES[sum(map(len, done)) // BATCHES[0] :]:
            rows = surefoot.review(
                self.data / "train.csv", checked=path, next=count, **self.options
            )
            done.append(rows[["id", "drawn"]].assign(label=self.truth[rows.id.astype(int)].values))
            pd.concat(done).to_csv(path, index=False)
        return path

    def run(self, name: str, data=None, **options) -> dict:
        data = self.data / "train.csv" if data is None else data
        options |= {"test": self.data / "test.csv", "out": self.out / name}
        run = surefoot.train(data, **options, **self.options)
        audit = run.test.recalibrated
        figures = {"accuracy": audit.accuracy, "ece": audit.ece, "verdict": audit.verdict}
        return figures | {"wrong": run.noise["wrong"], "interval": run.noise["interval"]}

    def checks(self) -> dict:
        return self.run("checks", checked=self.checks_file())

    def no_checks(self) -> dict:
        return self.run("no-checks")

    def written_over(self) -> dict:
        return self.run("written-over", label_file=self.checks_file())

    def alone(self) -> dict:
        checks = pd.read_csv(self.checks_file(), index_col="id")
        return self.run("alone", self.train.loc[checks.index].assign(label=checks.label))

    def cleanlab(self) -> dict:
        from cleanlab.classification import CleanLearning

        x, test_x = rival_features(self.data)
        classes, labels = np.unique(self.train.label, return_inverse=True)
        cleaner = CleanLearning(
            regression(), seed=self.seed, cv_n_folds=3, find_label_issues_kwargs={"n_jobs": 1}
        )
        return self.judged(classes, cleaner.fit(x, labels).predict_proba(test_x))

    def activelab(self) -> dict:
        """The checker is a second annotator. An answer is final, as it is for Surefoot."""
        from cleanlab.multiannotator import get_active_learning_scores

        x, test_x = rival_features(self.data)
        classes, labels = np.unique(self.train.label, return_inverse=True)
        true = np.searchsorted(classes, self.truth[self.train.index])
        votes = np.c_[labels, np.full(len(labels), np.nan)]
        for count in BATCHES:
            order = np.random.default_rng(self.seed).permutation(len(labels))
            probs = cross_val_predict(
                regression(), x[order], labels[order], cv=3, method="predict_proba"
            )[np.argsort(order)]
            asked = votes[:, ~np.isnan(votes).all(axis=0)]
            scores, _ = get_active_learning_scores(asked, probs)
            rows = np.argsort(np.where(np.isnan(votes[:, 1]), scores, np.inf))[:count]
            votes[rows, 1] = labels[rows] = true[rows]
        return self.judged(classes, regression().fit(x, labels).predict_proba(test_x))

    def judged(self, classes, probs) -> dict:
        audit = surefoot.audit(np.searchsorted(classes, self.test_labels), probs=probs)
        return {"accuracy": audit.accuracy, "ece": audit.ece, "verdict": audit.verdict}

    def votes(self) -> dict:
        """The share of consensus labels that are right."""
        self.run("votes", votes=self.data / "votes.csv")
        return self.agreement(pd.read_csv(self.out / "votes/labels.csv", index_col="id").label)

    def crowd_kit(self) -> dict:
        from crowdkit.aggregation import DawidSkene

        votes = pd.read_csv(self.data / "votes.csv")
        votes = votes.rename(columns={"id": "task", "annotator": "worker"})
        return self.agreement(DawidSkene().fit_predict(votes))

    def agreement(self, labels: pd.Series) -> dict:
        return {"accuracy": float((labels == self.truth[labels.index]).mean())}


ARMS = ("checks", "no_checks", "alone", "written_over", "cleanlab", "activelab")
VOTE_ARMS = ("votes", "crowd_kit")


def regression() -> LogisticRegression:
    return LogisticRegression(C=3, tol=1e-3, max_iter=300)


@cache
def dense_features(data: Path):
    """Of the training and the test rows: a table's numbers, or a text's MiniLM features."""
    corpus = read_corpus(data / "train.csv", Options(test=data / "test.csv"))
    parts = corpus.train, corpus.test
    if corpus.kind != "text":
        return [np.column_stack([p.numbers[n] for n in corpus.columns.numbers]) for p in parts]
    encoder = Pretrained.for_training(pin(ENCODER), True, corpus.columns.texts, None, None)
    return [np.array(encoded(encoder, part, Effort("cpu"))) for part in parts]


@cache
def rival_features(data: Path):
    """Standardized numbers, or TF-IDF beside MiniLM: rows of about unit length."""
    frames, dense = [pd.read_csv(data / n) for n in ("train.csv", "test.csv")], dense_features(data)
    if "text" not in frames[0]:
        scaler = StandardScaler().fit(dense[0])
        return [scaler.transform(x) / np.sqrt(x.shape[1]) for x in dense]
    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(frames[0].text)
    pairs = zip(frames, dense, strict=True)
    return [sparse.hstack([terms.transform(f.text), normalize(x)], "csr") for f, x in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--arms", nargs="*", default=ARMS + VOTE_ARMS, choices=ARMS + VOTE_ARMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=Path("runs/real-wrong-labels"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    given.out.mkdir(parents=True, exist_ok=True)
    log = given.out / "results.jsonl"
    results = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    done = {(result["set"], result["seed"], result["arm"]) for result in results}
    options = {"model": given.model} if given.model else {}
    for seed in range(given.seeds):
        for name in given.sets:
            trial = Trial(given.folder / name, given.out / f"{name}-{seed}", seed, options)
            for arm in given.arms:
                lacks_votes = arm in VOTE_ARMS and not (trial.data / "votes.csv").exists()
                if (name, seed, arm) in done or lacks_votes:
                    continue
                results.append({"set": name, "seed": seed, "arm": arm, **getattr(trial, arm)()})
                print(results[-1], flush=True)
                with log.open("a") as stream:
                    stream.write(json.dumps(results[-1]) + "\n")
    table = pd.DataFrame(results)
    for figure in ("accuracy", "ece", "wrong"):
        if figure in table:
            print(f"\n{figure}, %\n{(100 * table.pivot_table(figure, 'set', 'arm')).round(1)}")
    print(f"\nseeds\n{table.pivot_table('seed', 'set', 'arm', 'count')}")


if __name__ == "__main__":
    main()

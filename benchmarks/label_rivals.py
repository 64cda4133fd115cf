"""What a user would run in Surefoot's place. It needs the extra `benchmarks`."""

import tempfile
import time
from functools import cache

import numpy as np
import pandas as pd
from real_sets import BATCH, RealSet
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler, normalize

from surefoot.data.encoder import Effort
from surefoot.data.readers.sources import read_corpus
from surefoot.features.encoding import encoded
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained
from surefoot.recipe.options import Options

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LOOKS = (100, 200, 300, 400, 600, 800, 1000)


def regression(strength: float = 3) -> LogisticRegression:
    return LogisticRegression(C=strength, tol=1e-3, max_iter=300)


@cache
def dense_features(real: RealSet):
    """Of the training and the test rows: a table's numbers, or a text's MiniLM features."""
    corpus = read_corpus(real.train, Options(test=real.test))
    parts = corpus.train, corpus.test
    if corpus.kind != "text":
        return [real.train[[*corpus.columns.numbers]], real.test[[*corpus.columns.numbers]]]
    encoder = Pretrained.for_training(pin(ENCODER), True, corpus.columns.texts, None, None)
    return [np.array(encoded(encoder, part, Effort("cpu"))) for part in parts]


@cache
def features(real: RealSet):
    """Standardized numbers, or TF-IDF beside MiniLM: rows of about unit length."""
    dense = dense_features(real)
    if "text" not in real.train:
        scaler = StandardScaler().fit(dense[0])
        return [scaler.transform(x) / np.sqrt(x.shape[1]) for x in dense]
    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(real.train.text)
    pairs = zip((real.train, real.test), dense, strict=True)
    return [sparse.hstack([terms.transform(f.text), normalize(x)], "csr") for f, x in pairs]


def _accuracy(real: RealSet, predicted) -> float:
    return float((predicted == real.test.label).mean())


def _batch(done: int) -> int:
    return BATCH if done < 100 else 4 * BATCH


def margin(real: RealSet, seed: int) -> dict:
    """Margin sampling on the checks alone."""
    (x, test_x), true, curve = features(real), real.truth.to_numpy(), {}
    rows = np.random.default_rng(seed).permutation(len(true))[:BATCH]
    while len(rows) <= min(LOOKS[-1], len(true) - BATCH):
        model = regression(30).fit(x[rows], true[rows])
        if len(rows) in LOOKS:
            curve[len(rows)] = _accuracy(real, model.predict(test_x))
        top = np.sort(model.predict_proba(x), axis=1)
        margins = top[:, -1] - top[:, -2]
        margins[rows] = np.inf
        rows = np.append(rows, np.argsort(margins)[:BATCH])
    return {"accuracy": curve[300], "curve": curve}


def activelab(real: RealSet, seed: int) -> dict:
    """The checker is a second annotator. An answer is final, as it is for Surefoot."""
    from cleanlab.multiannotator import get_active_learning_scores

    (x, test_x), curve = features(real), {}
    classes = np.union1d(real.train.label, real.truth)
    labels, true = (np.searchsorted(classes, own) for own in (real.train.label, real.truth))
    votes, done = np.c_[labels, np.full(len(labels), np.nan)], 0
    while done < min(600, len(true) - 4 * BATCH):
        folds, probs = (
            KFold(3, shuffle=True, random_state=seed),
            np.zeros((len(true), len(classes))),
        )
        found = cross_val_predict(regression(), x, labels, cv=folds, method="predict_proba")
        probs[:, np.unique(labels)] = found
        scores, _ = get_active_learning_scores(votes[:, ~np.isnan(votes).all(axis=0)], probs)
        rows = np.argsort(np.where(np.isnan(votes[:, 1]), scores, np.inf))[: _batch(done)]
        votes[rows, 1] = labels[rows] = true[rows]
        if (done := done + len(rows)) in LOOKS:
            curve[done] = _accuracy(real, classes[regression().fit(x, labels).predict(test_x)])
    return {"accuracy": curve[300], "curve": curve}


def setfit_accuracy(real: RealSet, rows, seconds: float, seed: int) -> float:
    """SetFit on the true labels of these rows, with as many steps as the time allows."""
    import datasets
    import setfit
    import transformers

    began, texts = time.perf_counter(), real.train.text.iloc[rows].tolist()
    model, probed = setfit.SetFitModel.from_pretrained(ENCODER), time.perf_counter()
    model.encode(some := texts[:256])
    a_row = (time.perf_counter() - probed) / len(some)
    until = began + seconds - a_row * (len(texts) + len(real.test))

    class InTime(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop |= time.perf_counter() > until

    data = datasets.Dataset.from_dict({"text": texts, "label": real.truth.iloc[rows].tolist()})
    with tempfile.TemporaryDirectory() as out:
        steps = int(seconds / (100 * a_row))  # a step passes 32 texts forward and back
        settings = setfit.TrainingArguments(
            out, max_steps=steps, seed=seed, report_to="none", save_strategy="no"
        )
        setfit.Trainer(model, settings, data, callbacks=[InTime()]).train()
    return _accuracy(real, np.array(model.predict(real.test.text.tolist())))


def setfit(real: RealSet, seed: int) -> dict:
    """On 100 random answers, for two minutes."""
    rows = np.random.default_rng(seed).permutation(len(real.train))[:100]
    return {"accuracy": setfit_accuracy(real, rows, 120, seed)}


def majority(real: RealSet, seed: int) -> dict:
    shuffled = real.votes.sample(frac=1, random_state=seed)
    labels = shuffled.groupby("id").label.agg(lambda own: own.value_counts(sort=False).idxmax())
    return {"right": real.share_right(labels)}


def crowd_kit(real: RealSet, seed: int) -> dict:
    from crowdkit.aggregation import DawidSkene

    votes = real.votes.rename(columns={"id": "task", "annotator": "worker"})
    probs = DawidSkene().fit_predict_proba(votes)
    return {"right": real.share_right(probs.idxmax(axis=1)), "claimed": probs.max(axis=1).mean()}


def snorkel(real: RealSet, seed: int) -> dict:
    from snorkel.labeling.model import LabelModel

    if real.votes.annotator.nunique() < 3:  # which it refuses
        return {}
    classes, codes = np.unique(real.votes.label, return_inverse=True)
    matrix = real.votes.assign(code=codes).pivot_table("code", "id", "annotator", "first", -1)
    model = LabelModel(len(classes), verbose=False)
    model.fit(matrix.to_numpy(int), seed=seed, progress_bar=False)
    probs = pd.DataFrame(model.predict_proba(matrix.to_numpy(int)), matrix.index, classes)
    return {"right": real.share_right(probs.idxmax(axis=1)), "claimed": probs.max(axis=1).mean()}

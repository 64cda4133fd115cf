"""What `minutes` buys on true labels, and what choosing samples earns beside drawing them.

    python benchmarks/budget.py DATA_FOLDER --arms minutes-5 [--sets noisy/trec] [--seeds 0 1 2]

`minutes-N` trains under that budget with an empty cache, and `plain-N` fine-tunes MiniLM in a
plain loop for as long, and `setfit-N` with SetFit.
`entropy-E` and `random-E` fine-tune for E epochs on such pools.
`encoded-N` fits on the features of N texts, drawn at random or chosen by a model of their terms.
"""

import argparse
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from label_rivals import ENCODER, dense_features, regression, setfit_accuracy
from real_sets import Log, RealSet
from scipy.special import entr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import surefoot
from surefoot.learners import fine_tuning

SETS = ("noisy/trec", "noisy/sentiment", "machine/politeness", "machine/media_bias")


def trained(real: RealSet, seed: int, **options) -> dict:
    with tempfile.TemporaryDirectory() as out:
        data, began = real.train[["text"]].assign(label=real.truth), time.perf_counter()
        test = real.test[["text", "label"]]
        run = surefoot.train(data, test=test, out=out, seed=seed, progress=False, **options)
    audit, result = run.test.recalibrated, run.to_dict()
    found = {"accuracy": audit.accuracy, "nll": audit.nll, "seconds": time.perf_counter() - began}
    weights = {own["name"]: round(own["weight"], 2) for own in result["chosen"]["members"]}
    return found | {"budget": result["budget"], "weights": weights}


def default(real: RealSet, seed: int, _: float) -> dict:
    return trained(real, seed)


def minutes(real: RealSet, seed: int, amount: float) -> dict:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SUREFOOT_CACHE=cache):
        return trained(real, seed, minutes=amount)


def entropy(real: RealSet, seed: int, epochs: float) -> dict:
    usual, spent = fine_tuning.FineTuning.fit, {}

    def timed(*given):
        fit = usual(*given)
        spent["fine-tuning seconds"] = fit.history[-1]["seconds"]
        return fit

    with mock.patch.object(fine_tuning.FineTuning, "fit", timed):
        return trained(real, seed, finetune_epochs=epochs, encoder=f"hf:{ENCODER}") | spent


def random(real: RealSet, seed: int, epochs: float) -> dict:
    usual = fine_tuning.pools
    with mock.patch.object(fine_tuning, "pools", lambda logits, *rest: usual(0 * logits, *rest)):
        return entropy(real, seed, epochs)


def encoded(real: RealSet, seed: int, count: float) -> dict:
    """A third of the chosen rows are random too."""
    (x, test_x), true = map(normalize, dense_features(real)), real.truth.to_numpy()
    order, third = np.random.default_rng(seed).permutation(len(true)), int(count) // 3
    terms = TfidfVectorizer(sublinear_tf=True).fit_transform(real.train.text)
    doubt = entr(regression(30).fit(terms, true).predict_proba(terms)).sum(axis=1)
    chosen = order[third:][np.argsort(-doubt[order[third:]])][: 2 * third]
    pools = {"accuracy": np.r_[order[:third], chosen], "at random": order[: 3 * third]}
    models = {name: regression(30).fit(x[rows], true[rows]) for name, rows in pools.items()}
    return {name: model.score(test_x, real.test.label) for name, model in models.items()}


def plain(real: RealSet, seed: int, amount: float) -> dict:
    """At the rate that suits MiniLM, falling to 0 as the time runs out."""
    import torch
    import transformers

    began, (classes, codes) = time.perf_counter(), np.unique(real.truth, return_inverse=True)
    torch.manual_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(ENCODER, num_labels=len(classes)).train()
    optimizer, texts = torch.optim.AdamW(model.parameters()), real.train.text.to_numpy(object)
    batch_of = partial(tokenizer, padding=True, truncation=True, return_tensors="pt")
    while (left := 1 - (time.perf_counter() - began) / (60 * amount)) > 0:
        rows = torch.randint(len(texts), (32,)).numpy()
        optimizer.param_groups[0]["lr"] = 1e-4 * min(left, 10 * (1 - left))
        model(**batch_of([*texts[rows]]), labels=torch.tensor(codes[rows])).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        blocks = np.array_split(real.test.text.to_numpy(object), 1 + len(real.test) // 32)
        found = torch.cat([model.eval()(**batch_of([*own])).logits.argmax(dim=1) for own in blocks])
    return {"accuracy": float((classes[found.numpy()] == real.test.label).mean())}


def setfit(real: RealSet, seed: int, amount: float) -> dict:
    return {"accuracy": setfit_accuracy(real, slice(None), 60 * amount, seed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--arms", nargs="+", default=["default-0", "minutes-5", "plain-5"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("runs/budget"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    log, arms = Log(given.out), [default, minutes, entropy, random, encoded, plain, setfit]
    for seed in given.seeds:
        for real in (RealSet(given.folder / name) for name in given.sets):
            for arm in given.arms:
                name, amount = arm.split("-")
                measure = next(own for own in arms if own.__name__ == name)
                log.once(
                    partial(measure, real, seed, float(amount)), set=real.name, seed=seed, arm=arm
                )
    log.print("accuracy", "at random", "nll")


if __name__ == "__main__":
    main()

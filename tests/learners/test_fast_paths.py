"""Table lookups give what walking the trees gives, and codes what flags would."""

import numpy as np
import pandas as pd
import pytest
from helpers import allowing, train
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

import surefoot
from surefoot.learners.leaf_masks import LeafMasks

pytestmark = [pytest.mark.usefixtures("no_report"), allowing("The model ignores categories")]


def shops(count, seed, classes=2):
    """Each of 400 shops has its own usual class."""
    random = np.random.default_rng(seed)
    shop, size = random.integers(400, size=count), random.normal(size=count).round(1)
    label = np.where(random.random(count) < 0.85, shop, size > 0) % classes
    size[random.random(count) < 0.1] = np.nan
    return pd.DataFrame({"kind": np.char.add("k", shop.astype(str)), "size": size, "label": label})


@pytest.mark.parametrize("classes", [2, 3])
def test_leaf_masks_find_the_leaves_that_a_walk_does(classes, monkeypatch):
    run, new = train(shops(5200, 0, classes), model="boosting", folds=2), shops(3000, 1)
    new.loc[::50, "kind"] = "unknown"
    model = surefoot.load(run)
    assert LeafMasks.of(model.model).tables
    found = model.predict(new)
    monkeypatch.setattr(LeafMasks, "of", lambda trees: None)
    assert np.array_equal(surefoot.load(run).predict(new), found)


@pytest.mark.parametrize("model", ["linear", "blend"])
def test_every_level_of_a_wide_category_is_learnt_and_exported(model):
    known, new = shops(6000, 0), shops(2000, 1)
    run = train(known, model=model, folds=2)
    probs, flags = surefoot.load(run).predict(new), OneHotEncoder().fit(known[["kind"]])
    rival = LogisticRegression(C=3).fit(flags.transform(known[["kind"]]), known.label)
    theirs = rival.predict_proba(flags.transform(new[["kind"]]))
    assert log_loss(new.label, probs) < log_loss(new.label, theirs) + 0.01
    surefoot.export(run, "model.onnx", false_alarms=0.05)
    assert np.allclose(surefoot.load_onnx("model.onnx").predict(new), probs, atol=1e-4)

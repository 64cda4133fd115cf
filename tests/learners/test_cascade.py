"""The cascade and the fine-tuned member, on a tiny encoder with random weights."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import allowing, train
from own_data import FILLERS, questions, tiny_text_model
from scipy.special import log_softmax, softmax

import surefoot
from surefoot.data.raw import Raw
from surefoot.features.pretrained import Pretrained
from surefoot.learners import blend_weights
from surefoot.learners.cascade import Cascade

pytestmark = [pytest.mark.usefixtures("no_report"), allowing("Left out of the test data")]


def texts(count, seed):
    """A third have no telling word, and so a label that is a guess."""
    rows, random = pd.DataFrame(questions(count, seed)), np.random.default_rng(seed)
    rows.loc[: count // 3, "text"] = [
        " ".join(random.choice(FILLERS, 7)) for _ in rows.index[: count // 3 + 1]
    ]
    return rows


@pytest.fixture
def all_members(monkeypatch):
    """An encoder that has learnt nothing would be dropped."""
    monkeypatch.setattr(blend_weights, "_SMALLEST_GAIN", -1)


def test_the_share_keeps_the_expected_loss_within_its_margins():
    random = np.random.default_rng(0)
    of_terms = random.normal(size=(4000, 5)) * 4
    of_all, terms = of_terms + random.normal(size=(4000, 5)), np.zeros((4000, 3), int)
    cascade = Cascade.fit(terms[:2000], 9, of_terms[:2000], 1.0, of_all[:2000])
    is_sure = cascade.is_sure(terms, of_terms)
    true = (softmax(of_all, axis=1).cumsum(axis=1) < random.random((4000, 1))).sum(axis=1)
    shipped = np.where(is_sure[:, None], of_terms, of_all)
    losses = [
        -log_softmax(own, axis=1)[np.arange(4000), true][2000:].mean() for own in (of_all, shipped)
    ]
    assert 0.2 < is_sure.mean() < 0.8 and losses[1] - losses[0] < 0.025
    assert not cascade.is_sure(terms + 9, of_terms).any()  # all their terms are rare
    assert Cascade.fit(terms, 9, of_terms, 1.0, of_all[::-1]) is None


@pytest.mark.parametrize("options", [{}, {"finetune_epochs": 1, "val_fraction": 0.45}])
def test_sure_texts_skip_the_encoder_and_every_path_gives_one_answer(
    all_members, monkeypatch, options
):
    new = texts(300, 1)
    run = train(
        texts(1500, 0),
        test=new.assign(text=new.text + " old"),
        encoder=tiny_text_model("tiny"),
        **options,
    )
    share, model = run.to_dict()["chosen"]["cascade"]["encoded"], surefoot.load(run)
    assert len(model.model.members) == 2 + bool(options) and 0.1 < share < 0.6
    whole = model.outputs(model.encoder.encode(Raw(cells={"text": new.text.to_numpy(object)})))
    encoded, encode = [], Pretrained.encode
    monkeypatch.setattr(
        Pretrained, "encode", lambda self, raw: encoded.append(len(raw)) or encode(self, raw)
    )
    found = model.decide(new, target_accuracy=0.9)
    assert sum(encoded) / len(new) == pytest.approx(share, abs=0.1)
    assert np.allclose(found.filter(like="prob_"), whole["probabilities"], atol=1e-5)
    assert 0.01 < found.unfamiliar.mean() < 0.11
    surefoot.export(run, "model.onnx", target_accuracy=0.9)
    for other in (
        surefoot.load_onnx("model.onnx").decide(new),
        pickle.loads(pickle.dumps(model)).decide(new, target_accuracy=0.9),
    ):
        assert np.allclose(other.confidence, found.confidence, atol=1e-4)
        assert (other.unfamiliar == found.unfamiliar).mean() > 0.98


def test_the_held_out_logits_are_the_cascades(all_members):
    run = train(
        texts(1500, 0),
        val=texts(600, 2).assign(text=lambda own: own.text + " my"),
        encoder=tiny_text_model("tiny"),
    )
    rows, model = texts(600, 2), surefoot.load(run)
    stored = np.load(run.out / "validation.npz")
    inputs = model.encoder.encode(Raw(cells={"text": (rows.text + " my").to_numpy(object)}))
    inputs = inputs[stored["ids"].astype(int)]
    assert np.allclose(stored["logits"], model.model.logits(inputs), atol=1e-4)
    assert not np.allclose(
        stored["logits"], replace(model.model, cascade=None).logits(inputs), atol=1e-4
    )


def test_fine_tuning_is_refused_where_it_has_no_effect(cli):
    pd.DataFrame(questions()).to_csv("texts.csv", index=False)
    for flags in ("digits", "texts.csv --model linear", "texts.csv --encoder none"):
        ended = cli("train", *flags.split(), "--finetune-epochs", 1, "--json")
        assert ended.status == 2 and "--finetune-epochs has no effect" in ended.err

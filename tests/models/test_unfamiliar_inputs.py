import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, blobs, pictures, train
from own_data import customers, questions, tiny_text_model
from PIL import Image
from scipy.spatial.distance import pdist

import surefoot
from surefoot.runs.run import read_reference

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    allowing(*TINY_RUN, "The model ignores categories", "Many numbers or dates lie outside"),
]


def table(n, seed):
    return pd.DataFrame(customers(n, seed))


def data_of(kind):
    """Training data, more of the same, and samples of another sort."""
    if kind == "table":
        strange = table(50, 2).assign(age=400, plan="gold")
        return table(600, 0), table(600, 1), strange
    if kind == "text":
        strange = ["dog ate homework twice", "zzz", "where where"]
        return pd.DataFrame(questions(600)), pd.DataFrame(questions(600, seed=1)), strange
    x, y = pictures(1200) if kind == "images" else blobs(1200)
    x = x if kind == "images" else x[:, 1:]
    return (x[:600], y[:600]), x[600:], x[:50] // 8 if kind == "images" else x[:50] - 8


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("table", {"model": "linear"}),
        ("table", {"model": "boosting", "val_fraction": 0.4}),
        ("table", {"model": "mlp", "epochs": 3, "val_fraction": 0.4}),
        ("text", {"model": "linear", "encoder": "none"}),
        ("images", {"model": "small", "epochs": 1, "val_fraction": 0.4}),
        ("features", {"model": "linear"}),
    ],
)
def test_other_samples_are_flagged_and_like_ones_seldom(kind, given):
    data, alike, strange = data_of(kind)
    model = surefoot.load(train(data, **given))
    assert 0.005 <= model.decide(alike).unfamiliar.mean() <= 0.1
    assert 0.12 <= model.decide(alike, false_alarms=0.2).unfamiliar.mean() <= 0.3
    assert not model.decide(strange, false_alarms=0).unfamiliar.any()
    assert model.decide(strange).unfamiliar.all()


def test_pretrained_features_are_compared_by_their_own_angles():
    """Centred on the training mean, they would lose the topic that off-topic rows lack."""
    run = train(pd.DataFrame(questions(300)), model=tiny_text_model("tiny"), epochs=1)
    space = surefoot.load(run).reference.detector.space
    features = np.random.default_rng(0).normal(0.5, 0.5, size=(20, len(space.scale)))
    found = pdist(space.points(features), "sqeuclidean") / 2
    assert found == pytest.approx(pdist(features, "cosine"), abs=1e-5)


def test_words_that_training_never_met_make_a_text_unfamiliar():
    data, alike, _ = data_of("text")
    model = surefoot.load(train(data, model="linear", encoder="none"))
    usual = model.decide(alike).sort_values("unfamiliarity").index[0]
    texts = [alike.text[usual], f"zqx jjvvk xxqz {alike.text[usual]} kkzzj qqvx"]
    decided = model.decide(texts)
    assert decided.unfamiliar.tolist() == [False, True]
    assert decided.prediction[0] == decided.prediction[1]


@pytest.mark.parametrize("kind", ["text finetuned", "images frozen", "images finetuned"])
def test_with_a_pretrained_model(own, kind):
    data, given = own(kind)
    model = surefoot.load(train(data, epochs=1, val_fraction=0.3, **given))
    stripes = Image.fromarray(np.tile(np.uint8([0, 0, 0, 0, 255, 255, 255, 255]), (32, 4)))
    strange = ["zzz qqq"] if "text" in kind else [stripes]
    assert model.decide(strange).unfamiliarity[0] > model.decide(data).unfamiliarity.median()


def test_unfamiliar_rows_abstain_under_a_target_however_sure_the_model_is(cli):
    x, y = blobs(900)
    train((x[:, 1:], y), model="linear")
    np.savez("new.npz", x=[[2, 0, 0], [30, 0, 0]])
    result = json.loads(cli("predict", "run", "new.npz", "--target-accuracy", 0.8, "--json").out)
    written = pd.read_csv("predictions.csv")
    assert written.confidence[1] > written.confidence[0]
    assert written.abstain.tolist() == written.unfamiliar.tolist() == [False, True]
    assert result["unfamiliar"] == {"rows": 1, "false_alarms": 0.05}
    assert result["abstention"]["threshold"]["coverage"] < 0.96
    assert (
        "takes 9,999 held-out rows" in cli("predict", "run", "new.npz", "--false-alarms", 1e-4).err
    )

    Path("run/reference.safetensors").unlink()
    ended = cli("predict", "run", "new.npz", "--target-accuracy", 0.8)
    assert ended.status == 0 and "cannot tell unfamiliar rows" in ended.err
    assert "unfamiliar" not in pd.read_csv("predictions.csv")
    assert cli("predict", "run", "new.npz", "--false-alarms", 0.01).status == 2


def test_copies_in_training_do_not_make_new_rows_look_strange():
    run = train(pd.concat([table(200, 0)] * 4, ignore_index=True), model="linear")
    assert surefoot.load(run).decide(table(500, 1)).unfamiliar.mean() < 0.12


def test_a_later_date_is_no_stranger():
    days = pd.date_range("2024-01-01", periods=400).strftime("%Y-%m-%d")
    given = {"model": "boosting", "val_fraction": 0.4, "time_column": "none"}
    model = surefoot.load(train(table(400, 0).assign(day=days), **given))
    assert model.decide(table(400, 1).assign(day="2030-01-01")).unfamiliar.mean() < 0.12


def test_what_a_run_keeps_is_bounded():
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 300)).astype(np.float32)
    train((x, x[:, 0] > 0), model="linear", val_fraction=0.1)
    assert len(read_reference(Path("run")).detector.rows) <= 4096
    assert Path("run/reference.safetensors").stat().st_size < 1.1e6

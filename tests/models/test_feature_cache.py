"""Pretrained features: cached by sample, in 8 bits, and on workers."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from own_data import photo_folder, questions, write_csv
from PIL import Image

import surefoot
from surefoot.data.raw import Raw
from surefoot.features import int8
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained
from surefoot.features.products import with_linear_layers
from surefoot.progress import Progress
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the blocks that reach a model, with an empty cache."""
    monkeypatch.setenv("SUREFOOT_CACHE", "cache")
    monkeypatch.setattr(Pretrained, "block", 4)
    sizes, encode = [], Pretrained.encode

    def counting(self, raw):
        sizes.append(len(raw))
        return encode(self, raw)

    monkeypatch.setattr(Pretrained, "encode", counting)
    return sizes


def features(data, encoder):
    """From the cache, and afresh."""
    job = prepare(data, request(None, {"model": "linear", "encoder": encoder}))
    job.encode(Progress())
    return job.rows.train.part.inputs, lambda: job.encoding.encoder.encode(job.read.train.raw)


def test_adding_a_photo_encodes_one_photo(pretrained, encoded):
    photo_folder("photos", each=6)
    features("photos", pretrained["images"])
    first = sorted(Path("photos").glob("*/*"))[0]
    Image.open(first).rotate(30).save(first.with_name("new.png"))
    first.rename(first.with_stem("renamed"))
    encoded.clear()
    cached, afresh = features("photos", pretrained["images"])
    assert encoded == [1]
    np.testing.assert_allclose(cached, afresh(), atol=1e-5)


def test_stopped_work_goes_on_and_a_damaged_block_is_encoded_again(
    pretrained, encoded, monkeypatch
):
    data = write_csv("rows.csv", questions())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Progress, "step", lambda _: 1 / (len(encoded) - 3))
        features(data, pretrained["text"])
    damaged = sorted(Path("cache/features").glob("*/*.npz"))[0]
    content = bytearray(damaged.read_bytes())
    content[600] ^= 1
    damaged.write_bytes(content)
    cached, afresh = features(data, pretrained["text"])
    assert sum(encoded) == len({row["text"] for row in questions()}) + 4
    np.testing.assert_allclose(cached, afresh(), atol=1e-5)


def test_dinov2_has_its_own_features_though_work_is_skipped():
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=28
    )
    (model := transformers.Dinov2Model(config).eval()).save_pretrained("m")
    sizes = {"size": {"shortest_edge": 28}, "crop_size": {"height": 28, "width": 28}}
    (processor := transformers.BitImageProcessorPil(**sizes)).save_pretrained("m")
    images = np.random.default_rng(0).integers(256, size=(3, 28, 28, 3), dtype=np.uint8)
    right = model(**processor(list(images), return_tensors="pt")).pooler_output.detach()
    encoder = Pretrained.for_training(pin(str(Path("m").resolve())), True, (), None, None)
    np.testing.assert_allclose(encoder.encode(Raw(images)), right, atol=1e-5)


@pytest.mark.skipif(not int8.has_int8_products(), reason="needs AVX2")
@pytest.mark.parametrize("tokens", [1, 7])
def test_an_outlier_costs_other_tokens_no_digits_in_int8(tokens):
    torch.manual_seed(0)
    model, inputs = torch.nn.Sequential(torch.nn.Linear(96, 40)), torch.randn(1, tokens, 96) + 1
    inputs[0, -1, 5] = 1e4
    with torch.no_grad():
        right, found = model(inputs), with_linear_layers(model, int8.Int8Linear)(inputs)
    errors = (found - right).norm(dim=2) / right.norm(dim=2)
    assert errors.min() > 1e-4
    assert (errors[0, :-1] < 0.02).all() and errors[0, -1] < 0.1


@pytest.mark.skipif(not int8.has_int8_products(), reason="needs AVX2")
def test_the_largest_int8_products_do_not_overflow():
    layer, inputs = torch.nn.Linear(64, 8, bias=False), torch.ones(3, 64)
    torch.nn.init.ones_(layer.weight)
    inputs[:, 0] = 0
    with torch.no_grad():
        np.testing.assert_allclose(int8.Int8Linear(layer)(inputs), 63, rtol=0.005)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_features_are_the_same_whichever_library_multiplies(pretrained, monkeypatch):
    data = write_csv("rows.csv", questions())
    run = surefoot.train(data, model="linear", encoder=pretrained["text"], progress=False)
    raw, found = Raw(cells={"text": np.array([row["text"] for row in questions(9)], object)}), []
    for is_zen in (False, True):
        monkeypatch.setattr(
            "surefoot.features.pretrained.is_zen4_or_later", lambda answer=is_zen: answer
        )
        encoder = surefoot.load(run).encoder
        found.append(encoder.encode(raw))
    np.testing.assert_allclose(*found, atol=1e-5)


def test_a_run_predicts_with_the_features_that_it_was_trained_on(pretrained, monkeypatch):
    data, found = write_csv("rows.csv", questions()), {}
    raw = Raw(cells={"text": np.array([row["text"] for row in questions(9)], object)})
    for is_on in (False, True):
        given = {"model": "linear", "encoder": pretrained["text"], "int8": is_on}
        run = surefoot.train(data, out=f"run-{is_on}", progress=False, **given)
        found[is_on] = surefoot.load(run).encoder.encode(raw)
    monkeypatch.setattr("surefoot.features.pretrained.has_int8_products", lambda: False)
    elsewhere = surefoot.load(run).encoder.encode(raw)
    for one, other in ((found[True], found[False]), (elsewhere, found[False])):
        assert 1e-5 < np.linalg.norm(one - other) / np.linalg.norm(other) < 0.02
    with pytest.warns(surefoot.SurefootWarning, match="multiplies in 8 bits"):
        surefoot.export(run, "rounded.onnx")
    with pytest.raises(surefoot.InputError, match="`int8` has no effect"):
        surefoot.plan("digits", int8=True)

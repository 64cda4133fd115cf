import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_RUN, allowing, blobs, pictures, train
from own_data import read_csv
from PIL import Image
from scipy.special import softmax

import surefoot
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import METHODS, fit_recalibrator
from surefoot.features.terms import terms

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN)]


@pytest.fixture
def exported(cli):
    """The run's file as another program sees it: a function, and the preprocessing."""

    def export(run):
        ended = cli("export", run.out, "--out", "model.onnx", "--json")
        assert (ended.status, ended.err) == (0, "")
        session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
        metadata = session.get_modelmeta().custom_metadata_map
        assert json.loads(metadata["classes"]) == surefoot.load(run).classes
        assert b"site-packages" not in Path("model.onnx").read_bytes()
        takes = json.loads(ended.out)["input"]

        def probs(samples):
            inputs = {takes["name"]: np.asarray(samples, takes["dtype"])}
            return session.run(["probabilities"], inputs)[0]

        return probs, json.loads(metadata["preprocessing"])

    return export


def assert_predicts(probs, run, samples):
    np.testing.assert_allclose(probs, surefoot.load(run).predict(samples), atol=1e-3)
    np.testing.assert_allclose(probs, surefoot.load_onnx("model.onnx").predict(samples), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", METHODS)
def test_the_calibration_layer_equals_the_recalibrator(method, classes):
    x, y = blobs(300, classes)
    logits = 3 * x[:, 1:]
    recalibrator = fit_recalibrator(method, Predictions(y, logits, are_logits=True))
    logits = np.concatenate([logits, 20 * logits, 0 * logits[:1]])
    ours = recalibrator.apply_in_torch(torch.from_numpy(logits)).softmax(dim=1)
    np.testing.assert_allclose(ours, softmax(recalibrator.apply(logits), axis=1), atol=1e-3)


def test_images(exported):
    x, _ = data = pictures(side=16)
    run = train(data, epochs=1, recalibrate="isotonic")
    assert_predicts(exported(run)[0](x), run, x)


def test_a_table_can_be_encoded_from_the_metadata_alone(own, exported):
    data, given = own("table")
    run = train(data, epochs=3, recalibrate="platt", **given)
    probs, about = exported(run)

    def features(row):
        for name, number in about["numbers"].items():
            value, edges = float(row[name] or number["median"]), number["edges"]
            yield from np.clip((value - np.array(edges[:-1])) / np.diff(edges), 0, 1)
            yield from [not row[name]] * number["flags_empty"]
        for name, levels in about["categories"].items():
            yield from (row[name] == level for level in levels)

    assert_predicts(probs([list(features(row)) for row in read_csv(data)]), run, data)


def positions_of(text, about):
    """As the manual tells those who encode texts without Surefoot."""
    known, (words, pieces), found = about["vocabulary"], about["shared"], {}
    for term in terms(text):
        first, count = (words, pieces) if term.startswith("\t") else (0, words)
        if term in known:
            found[known.index(term)] = None
        elif count:
            found[len(known) + first + zlib.crc32(term.encode()) % count] = None
    return list(found)


def test_text(own, exported):
    data, given = own("text")
    run = train(data, epochs=1, recalibrate="vector", **given)
    probs, about = exported(run)
    assert_predicts(probs([positions_of("my new card", about)]), run, ["my new card"])


def test_a_frozen_text_model_is_inside(own, exported):
    from transformers import AutoTokenizer

    data, given = own("text frozen")
    run = train(data, epochs=1, **given)
    probs, about = exported(run)
    ids = AutoTokenizer.from_pretrained(about["name"])("my new card")["input_ids"]
    assert_predicts(probs([[*ids, -1, -1]]), run, ["my new card"])


def test_a_finetuned_image_model(own, exported):
    data, given = own("images finetuned")
    run = train(data, epochs=1, **given)
    probs, about = exported(run)
    size, resample = (about["side"],) * 2, about["processor"]["resample"]
    pixels = Image.open("photos/red/00.png").resize(size, resample)
    assert_predicts(probs([pixels]), run, "photos/red/00.png")


def test_a_file_that_disagrees_is_not_written(cli, monkeypatch):
    train(blobs(), epochs=1, recalibrate="temperature")
    wrong = lambda stage, logits: logits / 50  # noqa: E731
    monkeypatch.setattr("surefoot.calibration.scaling.Temperature.apply_in_torch", wrong)
    ended = cli("export", "run", "--out", "model.onnx")
    assert (ended.status, Path("model.onnx").exists()) == (2, False)
    assert "differ by" in ended.err
    assert "End it in .onnx" in cli("export", "run", "--out", "run/model.safetensors").err


@pytest.mark.parametrize("probabilities", ["true-class", "given-label"])
@allowing(".* Wrong labels alone could explain")
def test_a_model_that_found_noise(exported, probabilities):
    x, y = blobs(6000, 4)
    x[:, 1:] += 1.5 * np.eye(4)[y]
    run = train(
        (x, y), epochs=3, label_noise=0.4, noisy_validation=True, probabilities=probabilities
    )
    assert run.noise["wrong"] > 0.1
    assert_predicts(exported(run)[0](x), run, x)


def test_a_linear_model_of_pixels_and_of_terms(own, exported):
    x, _ = data = pictures()
    run = train(data, "pixels", model="linear", recalibrate="none")
    assert_predicts(exported(run)[0](x), run, x)
    run = train(own("text")[0], "terms", model="linear", recalibrate="none")
    probs, about = exported(run)
    texts = ["my card was lost", "unheard of"]
    ids = [positions_of(text, about) + [-1] * 99 for text in texts]
    assert_predicts(probs([row[:99] for row in ids]), run, texts)


@pytest.mark.filterwarnings("always::surefoot.errors.SurefootWarning")
def test_weights_that_one_file_cannot_hold_go_beside_it(cli, monkeypatch):
    x, _ = data = blobs()
    run = train(data, model="mlp", epochs=1)
    monkeypatch.setattr("surefoot.models.export._MOST_BYTES", 1000)
    Path("m.onnx").write_text("mine")
    err = cli("export", "run", "--out", "m.onnx").err
    assert "Keep m.onnx.data beside" in err and Path("m.kept-1.onnx").read_text() == "mine"
    assert Path("m.onnx").stat().st_size < Path("m.onnx.data").stat().st_size
    probs = onnxruntime.InferenceSession("m.onnx").run(None, {"features": x})[0]
    np.testing.assert_allclose(probs, surefoot.load(run).predict(x), atol=1e-4)

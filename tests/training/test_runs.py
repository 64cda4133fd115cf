import functools
import json
import shutil
import tomllib
from pathlib import Path

import filelock
import numpy as np
import pytest
import torch
from helpers import (
    SHARED_SAMPLES,
    TINY_RUN,
    allowing,
    assert_same_run,
    blobs,
    interrupt,
    linear,
    pictures,
    train,
    weights,
)
from scipy.special import softmax

import surefoot
from surefoot import DivergedError, InputError, SurefootWarning
from surefoot.learners.network import architectures as networks

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN)]
DATA = blobs()


def with_dropout(shape, classes):
    return torch.nn.Sequential(torch.nn.Dropout(0.3), linear(shape, classes))


@pytest.mark.parametrize(
    "given",
    [
        {"recipe": "max-entropy", "mixup": 0.4, "warmup": 1, "rounds": 6, "record_scores": True},
        {"recipe": "max-entropy", "refresh": "fresh", "optimizer": "adamw", "epochs": 3},
        {"recipe": "curriculum", "model": with_dropout, "epochs": 3, "checkpoint": "last"},
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(given):
    data, given = pictures(), {"batch_size": 8, "device": "cpu", **given}
    interrupt(data, "broken", 9, **given)
    interrupt(data, "broken", 5 if given["recipe"] == "max-entropy" else 50, **given)
    assert Path("broken/checkpoint.safetensors").exists()
    assert not Path("broken/result.json").exists()
    assert_same_run(train(data, "broken", **given), train(data, "whole", **given))
    if "record_scores" in given:
        np.testing.assert_equal(*(dict(np.load(f"{o}/scores.npz")) for o in ("broken", "whole")))


def test_the_run_folder_holds_what_was_reported():
    run = train(DATA, epochs=3, eval_every=1, test=blobs(90, seed=2))
    files = {path.name for path in run.out.iterdir()} - {".lock"}
    assert files == {
        "recipe.toml",
        "check.csv",
        "private-samples",
        "history.jsonl",
        "model.safetensors",
        "reference.safetensors",
        "evidence.npz",
        "validation.npz",
        "test.npz",
        "result.json",
    }
    result = json.loads((run.out / "result.json").read_text())
    assert result["format_version"] == 2
    val, test = (np.load(run.out / name) for name in ("validation.npz", "test.npz"))
    temperature = surefoot.fit_temperature(val["labels"], logits=val["logits"]).temperature
    assert result["test"]["recalibrated"]["temperature"] == pytest.approx(temperature)
    assert run.test.ece == surefoot.metrics.ece(test["labels"], logits=test["logits"])
    after = surefoot.metrics.ece(test["labels"], logits=test["logits"] / temperature)
    assert run.test.recalibrated.ece == pytest.approx(after, abs=1e-6)
    for entry in run.history:
        assert entry["test"].keys() >= {"accuracy", "ece", "mce", "ks", "cece", "nll", "brier"}


def test_a_moved_run_predicts_what_it_predicted_in_training():
    x, y = pictures(seed=1)
    run = train(pictures(), epochs=2, batch_size=16, test=(x, y), device="cpu")
    shutil.move(run.out, "moved")
    right = softmax(np.load("moved/test.npz")["logits"] / run.test.recalibrated.temperature, 1)
    model = surefoot.load("moved")
    np.testing.assert_allclose(model.predict(x), right, atol=1e-4)
    assert model.classes == ["0", "1", "2"]
    with pytest.warns(SurefootWarning, match="same scale"):
        model.predict(x / 255)
    with pytest.raises(InputError, match=r"takes samples of shape \(8, 8, 3\)"):
        model.predict(x[0])


def test_best_keeps_the_round_with_the_best_validation_accuracy():
    given = {
        "recipe": "standard",
        "rounds": 30,
        "lr": 0.01,
        "label_noise": 0.7,
        "val": blobs(300, seed=3),
        "precision": "fp32",
    }
    best, last = train(DATA, "best", **given), train(DATA, "last", checkpoint="last", **given)
    accuracies = [entry["validation"]["accuracy"] for entry in best.history]
    assert best.validation.accuracy == max(accuracies) == accuracies[best.best_round]
    assert last.validation.accuracy == accuracies[-1] < max(accuracies)


def test_test_data_influences_nothing():
    x, y = blobs(90, seed=2)
    given = {"recipe": "max-entropy", "epochs": 4}
    one = train(DATA, "one", test=(x, y), **given)
    other = train(DATA, "other", test=(x * 5, y[::-1]), **given)
    assert one.validation == other.validation
    np.testing.assert_equal(weights("one"), weights("other"))


def test_the_same_call_returns_the_finished_run_whatever_the_machine():
    first = train(DATA, epochs=2)
    assert train(DATA, epochs=2.0, threads=1, mixup=0).to_dict() == first.to_dict()


def test_other_options_or_data_are_refused_with_the_difference():
    train(DATA, epochs=2)
    before = Path("run/result.json").read_bytes()
    with pytest.raises(InputError, match=r"(?s)`epochs`: 2.0 there, 3.0 now.*`mixup`: 0.0"):
        train(DATA, epochs=3, mixup=0.2)
    with pytest.raises(InputError, match="the data: its content has changed"):
        train(blobs(seed=1), epochs=2)
    assert Path("run/result.json").read_bytes() == before


def test_a_runs_recipe_file_repeats_it():
    first = train(DATA, "first", recipe="max-entropy", rounds=4, mixup=0.2)
    assert tomllib.loads(Path("first/recipe.toml").read_text())["keep"] == 0.3
    assert_same_run(first, train(DATA, "second", recipe="first/recipe.toml"))


@pytest.mark.parametrize("name", ["notes.txt", "recipe.toml", "result.json"])
def test_a_folder_of_someones_own_files_is_left_alone(name):
    Path("run").mkdir()
    Path("run", name).write_text("epochs = 1")
    with pytest.raises(InputError, match="no run"):
        train(DATA)
    assert [(p.name, p.read_text()) for p in Path("run").iterdir()] == [(name, "epochs = 1")]


def test_a_folder_in_use_is_refused():
    with filelock.FileLock("run/.lock"), pytest.raises(InputError, match="Another process"):
        train(DATA)


def test_a_damaged_checkpoint_and_a_newer_format_are_named():
    interrupt(DATA, "run", 5, model="mlp")
    checkpoint = Path("run/checkpoint.safetensors")
    whole = checkpoint.read_bytes()
    for damaged in (whole[:-9], whole[:-9] + bytes(9 * [1])):
        checkpoint.write_bytes(damaged)
        with pytest.raises(InputError, match=r"checkpoint\.safetensors is damaged"):
            train(DATA, model="mlp")
    recipe = Path("run/recipe.toml")
    recipe.write_text(recipe.read_text().replace("format_version = 2", "format_version = 99"))
    with pytest.raises(InputError, match="Upgrade Surefoot"):
        train(DATA)


def test_a_diverged_run_is_no_result_and_its_folder_can_be_used_again():
    with pytest.raises(DivergedError, match="Lower the learning rate"):
        train(DATA, optimizer="sgd", lr=1e12)
    assert not Path("run/result.json").exists()
    with pytest.raises(InputError, match="diverged"):
        surefoot.load("run")
    assert train(DATA, epochs=5).validation.accuracy > 0.6
    assert not Path("run/diverged.json").exists()


@pytest.mark.parametrize("model", ["small", "mlp"])
@pytest.mark.parametrize("last", [1, 3])
@allowing(SHARED_SAMPLES)
def test_a_tiny_last_batch_trains_with_mixup_and_batch_norm(model, last):
    data = pictures(32 + last, side=4)
    given = {"recipe": "standard", "mixup": 0.2, "batch_size": 16, "epochs": 2}
    run = train(data, model=model, val=pictures(side=4), **given)
    assert run.cost.steps == 6


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("resnet18", 11_173_962), ("resnet34", 21_282_122), ("resnet50", 23_520_842)],
)
def test_resnets_have_the_known_size_and_the_cifar_stem(name, parameters):
    network = networks.BUILT_IN[name]((3, 32, 32), 10)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters
    assert network[:-3](torch.zeros(2, 3, 32, 32)).shape[2:] == (4, 4)


def test_a_run_folder_cannot_make_a_stranger_run_its_code(tmp_path, monkeypatch):
    Path("mine.py").write_text(
        "import torch\n"
        "class Viewing(torch.nn.Conv2d):\n"
        "    def forward(self, x): return super().forward(x).view(len(x), -1)[:, :3]\n"
        "def net(shape, classes): return Viewing(3, 4, 3)"
    )
    x, _ = data = pictures()
    train(data, model="mine.py:net", epochs=1)
    mine = surefoot.load("run").predict(x)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    with pytest.raises(InputError, match="a run holds no code"):
        surefoot.load("run")
    np.testing.assert_array_equal(surefoot.load("run", model="mine.py:net").predict(x), mine)


@allowing(SHARED_SAMPLES)
def test_batch_norm_statistics_are_the_datas_after_a_single_step():
    train(DATA, epochs=1, batch_size=240, lr=1e-9, val=blobs(seed=1), precision="fp32")
    x, stored = DATA[0], weights("run")
    hidden = (x - x.mean(0)) / x.std(0) @ stored["body.1.0.weight"].T
    np.testing.assert_allclose(stored["body.1.1.running_var"], hidden.var(0, ddof=1), rtol=1e-3)


def test_a_run_inherits_no_file_from_one_whose_result_was_deleted():
    train(DATA, epochs=1, test=blobs(90, seed=2), record_scores=True)
    Path("run/result.json").unlink()
    train(DATA, epochs=1, device=torch.device("cpu"))
    assert {path.name for path in Path("run").glob("*.npz")} == {"evidence.npz", "validation.npz"}


@pytest.mark.parametrize(
    ("noise", "seed", "knows"), [(0, 0, True), (0.4, 1, True), (0.4, 0, False)]
)
@allowing("The noise is estimated on validation")
def test_a_run_says_when_its_teacher_knows_the_clean_labels(noise, seed, knows):
    teacher = train(DATA, epochs=1, label_noise=noise, seed=seed)
    notes = surefoot.plan(DATA, recipe="max-entropy", teacher=teacher, label_noise=0.4)["notes"]
    assert any("teacher learnt the right labels" in note for note in notes) == knows


def test_a_teacher_warns_of_pixels_on_another_scale():
    x, y = pictures()
    teacher = train(((x / 255).astype(np.float32), y), "teacher", epochs=1)
    with pytest.warns(SurefootWarning, match="pixels vary .* times as much"):
        train((x, y), recipe="max-entropy", teacher=teacher, epochs=3)


def test_a_compiler_that_fails_is_named_and_the_run_resumes_without_it(monkeypatch):
    def no_compiler(graph, inputs):
        raise RuntimeError("no C++ compiler")

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=no_compiler))
    given = {"epochs": 3, "batch_size": 30, "device": "cpu"}
    with pytest.raises(InputError, match=r"`compile` fails here.*no C\+\+ compiler"):
        train(DATA, compile=True, **given)
    assert_same_run(train(DATA, **given), train(DATA, "whole", **given))


def test_a_model_that_views_its_activations_trains_on_grey_images():
    class Viewing(torch.nn.Module):
        def __init__(self, shape, classes):
            super().__init__()
            self.filters, self.head = torch.nn.Conv2d(1, 4, 3), torch.nn.Linear(144, classes)

        def forward(self, images):
            return self.head(self.filters(images).view(len(images), -1))

    run = train(pictures(channels=1), model=Viewing, epochs=2, batch_size=16)
    assert run.history[1]["loss"] < run.history[0]["loss"]


def test_a_model_that_ends_in_a_softmax_is_refused():
    with pytest.raises(InputError, match="Remove its last softmax"):
        train(DATA, model=lambda *sizes: linear(*sizes).append(torch.nn.Softmax(1)))


def test_a_finished_run_is_not_passed_off_as_one_in_another_precision():
    first = train(DATA, "run", epochs=1, precision="fp32")
    assert train(DATA, "run", epochs=1, precision="auto").key == first.key
    with pytest.raises(surefoot.InputError, match="`precision`: fp32 there, bf16 now"):
        train(DATA, "run", epochs=1, precision="bf16")

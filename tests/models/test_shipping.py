import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TINY_RUN, allowing, blobs, train
from own_data import customers, photo_folder, questions
from PIL import Image

import surefoot
from surefoot.data.raw import Raw
from surefoot.features.hub import pin

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = [
    pytest.mark.usefixtures("no_report"),
    allowing(*TINY_RUN, "The model ignores categories", "Many numbers or dates lie outside"),
]

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys({!r}))
import surefoot
for name, source in {!r}.items():
    surefoot.load_onnx(name + ".onnx").decide(source).to_parquet(name + ".parquet")
"""


def absent_from_a_server():
    """The modules of our dependencies that the manual's way of serving does not install."""
    listed = re.search("pip install (onnxruntime .*)", (ROOT / "docs/shipping.md").read_text())
    ours = {re.match(r"[\w-]+", line)[0] for line in metadata.requires("surefoot")}
    absent = ours - {*listed[1].split(), "surefoot"}
    homes = metadata.packages_distributions().items()
    return [module for module, own in homes if own[0].lower().replace("_", "-") in absent]


def flags(settings):
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in settings.items())
    return [part for pair in pairs for part in pair if part is not True]


@allowing("Far more rows are unfamiliar", "The class shares have", "The input's labels miss")
def test_the_file_decides_as_its_run_does_in_a_process_without_torch(own, cli, python):
    table = pd.DataFrame(customers(900))
    table.loc[::9, "label"] = "go"
    pd.DataFrame(customers(300, 1)).assign(age=np.arange(300) / 2).to_csv("new.csv", index=False)
    Path("costs.csv").write_text("true,go,stay,ask\ngo,0,5,1\nstay,4,0,1\n")
    texts, text_model = own("text frozen")
    usual = list(pd.DataFrame(questions(seed=1)).text)
    pd.DataFrame({"text": [*usual, "", "zzz cake " * 99, "goal soup"]}).to_csv("texts.csv")
    photos, photo_model = own("images frozen")
    photo_folder("new_photos", each=2, seed=1)
    Image.new("RGB", (30, 50)).save("new_photos/black.png")
    train(table, "table", val_fraction=0.4, recalibrate="isotonic")
    train(texts, "text", encoder=text_model["model"], val_fraction=0.4)
    train(photos, "images", encoder=photo_model["model"], model="linear")
    promises = {"target_accuracy": 0.75, "coverage": 0.9, "per_class": True, "costs": "costs.csv"}
    asked = {"table": promises, "text": {"false_alarms": 0.1}, "images": {"false_alarms": 0.1}}
    sources = {"table": "new.csv", "text": "texts.csv", "images": "new_photos"}
    for name, settings in asked.items():
        assert cli("export", name, "--out", f"{name}.onnx", *flags(settings)).status == 0
    python(WITHOUT_TORCH.format(absent_from_a_server(), sources))
    for name, settings in asked.items():
        ours = surefoot.load(name).decide(sources[name], **settings)
        ours = ours.drop(columns="label", errors="ignore")
        theirs = pd.read_parquet(f"{name}.parquet")
        pd.testing.assert_frame_equal(theirs, ours, check_dtype=False, atol=0.004)
        assert ours.unfamiliar.nunique() == 2
    assert pd.read_parquet("text.parquet").unfamiliar[: len(usual)].mean() < 0.25
    varied = pd.read_parquet("table.parquet")[["abstain", "set", "decision"]].nunique()
    assert varied.min() > 1


def test_a_decision_that_disagrees_is_not_written(cli, monkeypatch):
    train(blobs(), model="linear")
    wrong = lambda stage, probs: {"set": probs < 0.2}  # noqa: E731
    monkeypatch.setattr("surefoot.decisions.sets.Sets.decide_in_torch", wrong)
    ended = cli("export", "run", "--out", "model.onnx", "--coverage", 0.9)
    assert "set differs" in ended.err and not Path("model.onnx").exists()
    with pytest.raises(surefoot.InputError, match="no ONNX file"):
        surefoot.load_onnx("run/result.json")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Bit", {"size": {"shortest_edge": 20}, "crop_size": {"height": 16, "width": 16}}),
        ("ConvNext", {"size": {"shortest_edge": 16}, "crop_pct": 0.875}),
    ],
)
def test_photos_are_cropped_as_transformers_does(kind, settings):
    import transformers
    from own_data import tiny_image_model

    from surefoot.features.pretrained import Pretrained
    from surefoot.models.export import _without_transformers
    from surefoot.models.exported import Photos

    tiny_image_model("vit")
    getattr(transformers, f"{kind}ImageProcessorPil")(**settings).save_pretrained("vit")
    pretrained = Pretrained.for_training(pin(str(Path("vit").absolute())), True, (), 32, None)
    raw = Raw(files=np.array([str(file) for file in photo_folder("photos", 2, (20, 90))], object))
    plain = Photos(**_without_transformers(pretrained))
    np.testing.assert_array_equal(plain.encode(raw), pretrained.preprocess(raw))


def test_the_web_service(own, cli):
    train(own("text")[0], model="linear", encoder="none")
    cli("export", "run", "--out", "model.onnx", "--target-accuracy", 0.9)
    command = [sys.executable, ROOT / "examples/web_service.py", "model.onnx", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(m[0] for line in server.stderr if (m := re.search(r"http://\S+", line)))

            def post(body):
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                try:
                    return 200, json.load(opener.open(f"{address}/decide", body.encode()))
                except urllib.error.HTTPError as error:
                    return error.code, json.load(error)["error"]

            status, answers = post('[{"text": "where is my card loan"}, {"text": "dog homework"}]')
            assert (status, answers[0]["prediction"]) == (200, "bank")
            assert [answer["abstain"] for answer in answers] == [False, True]
            assert "lacks columns" in post('[{"words": "my card"}]')[1]
            assert [post(body)[0] for body in ("[]", "{", '"model.onnx"')] == [400] * 3
            assert post(" " * 1_000_001)[0] == 413
        finally:
            server.terminate()

"""A pretrained model's features, against what its own library computes."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
import transformers
from helpers import interrupt, train
from own_data import _TINY, questions, tiny_image_model, tiny_text_model, write_csv
from safetensors.torch import save_file

from surefoot import InputError, SurefootWarning
from surefoot.data.raw import Raw
from surefoot.features import hub
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained

TEXTS = ["my card", "where is the new ball today"]
IMAGES = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)


def encoder(name="m", columns=("text",)):
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    return Pretrained.for_training(pin(name), True, columns, None, None)


def of_texts(model):
    return model.encode(Raw(cells={"text": np.array(TEXTS, object)}))


def states(folder="m", prompt=""):
    """Each text's, alone and so without padding."""
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    outputs = (model(**tokenizer(prompt + text, return_tensors="pt")) for text in TEXTS)
    return [output.last_hidden_state[0].detach().numpy() for output in outputs]


def write(path, value):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(value))


def modules(*kinds):
    return [{"path": f"{n}_{k}", "type": f"st.models.{k}"} for n, k in enumerate(kinds, 1)]


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode": "cls"}, lambda s: s[0]),
        ({"pooling_mode_cls_token": True}, lambda s: s[0]),
        ({"pooling_mode_lasttoken": True}, lambda s: s[-1]),
        ({"pooling_mode": ["max", "mean"]}, lambda s: np.r_[s.max(0), s.mean(0)]),
        ({"pooling_mode": "weightedmean"}, lambda s: np.average(s, 0, 1 + np.arange(len(s)))),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda s: s.sum(0) / len(s) ** 0.5),
    ],
)
def test_pooling(config, pool):
    tiny_text_model("m")
    write("m/1_Pooling/config.json", config)
    np.testing.assert_allclose(of_texts(encoder()), [*map(pool, states())], atol=1e-5)


def test_a_dense_module_and_a_prompt_count_but_not_for_a_model_stored_without_them():
    tiny_text_model("m")
    write("m/modules.json", modules("Pooling", "Dense", "Normalize"))
    write("m/1_Pooling/config.json", {"pooling_mode": "mean", "include_prompt": False})
    write("m/2_Dense/config.json", {"in_features": 32, "out_features": 4, "bias": False})
    save_file({"linear.weight": (weight := torch.randn(4, 32))}, "m/2_Dense/model.safetensors")
    prompts = {"prompts": {"ask": "please "}, "default_prompt_name": "ask"}
    write("m/config_sentence_transformers.json", prompts)
    right = [np.tanh(weight.numpy() @ s[2:].mean(0)) for s in states(prompt="please ")]
    np.testing.assert_allclose(of_texts(new := encoder()), right, atol=1e-5)
    stored = Pretrained(new.name, new.version, True, ("text",), None)
    np.testing.assert_allclose(of_texts(stored), [s.mean(0) for s in states()], atol=1e-5)


def test_e5_gets_its_prompt():
    tiny_text_model("e5-small-v2")
    right = [s.mean(0) for s in states("e5-small-v2", "query: ")]
    np.testing.assert_allclose(of_texts(encoder("e5-small-v2")), right, atol=1e-5)


def test_a_snapshot_that_was_fetched_in_part_is_not_taken_for_whole(tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--some--partial"
    tiny_text_model(snapshot := repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.warns(SurefootWarning, match="cannot be checked for missing files"):
        trained = encoder("some/partial")
    write(snapshot / "modules.json", modules("Pooling"))
    with pytest.raises(InputError, match=r"lacks 1_Pooling/config\.json"):
        encoder("some/partial")
    write(snapshot / "1_Pooling/config.json", {"pooling_mode_cls_token": True})
    np.testing.assert_allclose(of_texts(trained), [s.mean(0) for s in states(snapshot)], atol=1e-5)


@pytest.mark.parametrize("offset", [False, True])
def test_efficientnet_s_processor_divides_twice(offset):
    size = {"height": 32, "width": 32}
    processor = transformers.EfficientNetImageProcessorPil(size=size, rescale_offset=offset)
    processor.save_pretrained("m")
    config = transformers.ViTConfig(image_size=32, patch_size=8, initializer_range=0.1, **_TINY)
    (model := transformers.ViTModel(config).eval()).save_pretrained("m")
    right = model(**processor(list(IMAGES), return_tensors="pt")).pooler_output.detach()
    np.testing.assert_allclose(encoder(columns=()).encode(Raw(IMAGES)), right, atol=1e-4)


def test_vit_mae_sees_every_patch():
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained("m")
    config = transformers.ViTMAEConfig(image_size=32, patch_size=8, initializer_range=0.2, **_TINY)
    transformers.ViTMAEModel(config).save_pretrained("m")
    model = encoder(columns=())
    np.testing.assert_allclose(model.encode(Raw(IMAGES)), model.encode(Raw(IMAGES)), atol=1e-4)


def test_a_processor_with_a_step_that_we_do_not_know_is_refused(monkeypatch):
    tiny_image_model("m")
    inverting = lambda self, image, *_, **__: 1 - image  # noqa: E731
    monkeypatch.setattr(transformers.ViTImageProcessorPil, "normalize", inverting)
    with pytest.raises(InputError, match="on a probe"):
        encoder(columns=()).encode(Raw(IMAGES))


@pytest.mark.parametrize(
    ("file", "content", "package"),
    [
        ("config.json", {"architecture": "resnet18", "pretrained_cfg": {}}, "timm"),
        (
            "preprocessor_config.json",
            {"image_processor_type": "DINOv3ViTImageProcessorFast"},
            "torchvision",
        ),
    ],
)
def test_a_model_that_needs_another_package_names_it(file, content, package):
    tiny_image_model("m")
    write(f"m/{file}", content)
    with pytest.raises(InputError, match=f"needs the package {package}"):
        encoder(columns=()).encode(Raw(IMAGES))


@pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning")
def test_a_resumed_run_keeps_its_revision_when_main_has_moved(tmp_path, monkeypatch, no_report):
    repository = tmp_path / "hub/models--some--moving"
    for seed, letter in enumerate("ab"):
        tiny_text_model(repository / "snapshots" / (letter * 40), seed)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    data, given = write_csv("t.csv", questions()), {"model": "hf:some/moving", "epochs": 4}
    whole = train(data, "whole", **given)
    interrupt(data, "run", 8, **given)
    (repository / "refs/main").write_text("b" * 40)
    hub._snapshot.cache_clear()
    assert train(data, "run", **given).validation.nll == whole.validation.nll


def test_an_encoder_reads_no_more_tokens_than_its_files_allow():
    tiny_text_model("m")
    stored_earlier = encoder()
    write("m/sentence_bert_config.json", {"max_seq_length": 5})
    model = encoder()
    assert (model.most_tokens, stored_earlier.steps) == (5, None)
    assert "1 of 2 texts" in model.notes_on_cut_texts(Raw(cells={"text": np.array(TEXTS)}))[0]


def test_a_folder_without_its_tokenizer_is_refused():
    tiny_text_model("m")
    for file in (*Path("m").glob("tokenizer*"), *Path("m").glob("vocab*")):
        file.unlink()
    with pytest.raises(InputError, match="no tokenizer files"):
        of_texts(encoder())


@pytest.mark.parametrize(("stalls", "cause"), [(True, "in time"), (False, "hf auth login")])
def test_a_hub_that_stalls_or_wants_a_login_is_named(stalls, cause, python, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if stalls:
                self.rfile.read(1)  # until the client hangs up
                return
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1")
        monkeypatch.setenv("HF_HOME", str(Path("hub").absolute()))
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        code = "from surefoot.features.hub import pin\ntry: pin('some/model')\n"
        said = python(code + "except ValueError as error: print(error)")
        server.shutdown()
    assert cause in said

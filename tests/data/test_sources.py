import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import blobs, options, pictures
from own_data import write_idx
from PIL import Image

import surefoot
from surefoot import InputError
from surefoot.data.corpus import Corpus
from surefoot.data.parts import Part, row_ids
from surefoot.data.readers.published import in_official_order
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import make_rows


def read(data, **given):
    return read_corpus(data, options(**given))


def write_parquet(path, x, y, names=("c", "a", "b")):
    def encoded(image):
        stream = io.BytesIO()
        Image.fromarray(image.squeeze()).save(stream, "png")
        return {"bytes": stream.getvalue(), "path": None}

    about = {"info": {"features": {"label": {"names": names}}}}
    table = pa.table({"image": [encoded(image) for image in x], "label": y})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), path)


@pytest.fixture(params=["arrays", "npz", "idx", "parquet"])
def source(request):
    x, y = pictures(300, channels=1)
    if request.param == "npz":
        np.savez("set.npz", x_train=x[..., 0], y_train=y[:, None], x_test=x + 1, y_test=y)
        return "set.npz"
    if request.param == "idx":
        write_idx("set", x, y)
        return "set"
    if request.param == "parquet":
        write_parquet("set/data/train-00000-of-00002.parquet", x[:100], y[:100])
        write_parquet("set/data/train-00001-of-00002.parquet", x[100:], y[100:])
        write_parquet("set/data/test-00000-of-00001.parquet", x + 1, y)
        return "set"
    return x, y


def test_every_source_gives_its_pixels_and_labels_in_order(source):
    x, y = pictures(300, channels=1)
    corpus = read(source)
    for lighter, part in enumerate(filter(None, (corpus.train, corpus.test))):
        assert part.inputs.dtype == np.uint8
        np.testing.assert_array_equal(part.inputs, x + lighter)
        np.testing.assert_array_equal(corpus.codes(part), y)


def test_noise_reaches_every_source_and_spares_validation_and_test(source):
    corpus = read(source)
    clean, noisy = (make_rows(corpus, options(label_noise=rate)) for rate in (0, 0.6))
    changed = (clean.train.labels != noisy.train.labels).mean()
    assert noisy.labels_changed == changed == pytest.approx(0.6 * 2 / 3, abs=0.07)
    np.testing.assert_array_equal(clean.train.rows, noisy.train.rows)
    np.testing.assert_array_equal(clean.val.labels, noisy.val.labels)
    both = make_rows(corpus, options(label_noise=0.6, noisy_validation=True))
    np.testing.assert_array_equal(both.train.labels, noisy.train.labels)
    assert (both.val.labels != clean.val.labels).any()
    assert both.test is None or (both.test.labels == clean.test.labels).all()


def test_the_split_is_stratified_seeded_and_leaves_a_lone_sample_in_training():
    y = np.repeat([0, 1, 2], [200, 99, 1])
    corpus = read((blobs(300)[0], y))
    one, again, other = (make_rows(corpus, options(seed=seed)) for seed in (0, 0, 1))
    assert np.bincount(one.val.labels, minlength=3).tolist() == [20, 10, 0]
    assert sorted([*one.train.rows, *one.val.rows]) == list(range(300))
    assert one.val.rows.tolist() == again.val.rows.tolist() != other.val.rows.tolist()


def test_options_that_size_the_splits():
    def sizes(**given):
        data = surefoot.plan(blobs(), **given)["data"]
        return data["train"], data["validation"], data["test"]

    assert sizes(val_fraction=0.25) == (180, 60, 0)
    assert sizes(train_size=30) == (30, 24, 0)
    assert sizes(val=blobs(9, seed=1), test=blobs(12, seed=2)) == (240, 9, 12)


def test_digits_is_never_flipped():
    plan = surefoot.plan("digits", label_noise=0.4)
    assert plan["options"]["augment"] == "crop"
    assert plan["data"]["labels_changed"] == pytest.approx(0.36, abs=0.03)
    with pytest.raises(InputError, match="would mirror digits"):
        surefoot.plan("digits", augment="crop-flip")


def test_channels_may_come_first():
    x, y = pictures()
    np.testing.assert_array_equal(read((x.transpose(0, 3, 1, 2), y)).train.inputs, x)


def test_the_image_cache_is_reused_notices_a_change_and_mends_itself(empty_cache):
    x, y = pictures()
    write_parquet("set/train.parquet", x, y)
    first = read("set")
    [pixels] = empty_cache.glob("images/*.bin")
    written = pixels.stat().st_mtime_ns
    assert isinstance(read("set").train.inputs, np.memmap)
    assert pixels.stat().st_mtime_ns == written
    pixels.write_bytes(b"cut short")
    np.testing.assert_array_equal(read("set").train.inputs, x)
    write_parquet("set/train.parquet", 255 - x, y)
    np.testing.assert_array_equal(read("set").train.inputs, 255 - x)
    assert read("set").fingerprint != first.fingerprint


def test_an_unlabelled_test_split_is_left_out_aloud():
    x, y = pictures()
    write_parquet("set/train.parquet", x, y)
    write_parquet("set/test.parquet", x, np.full(60, -1))
    corpus = read("set")
    assert corpus.test is None and any("no labels" in note for note in corpus.notes)


def test_a_named_set_takes_a_local_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_DATA", str(tmp_path))
    write_idx("mnist", *pictures(channels=1))
    corpus = read("mnist")
    assert (corpus.name, len(corpus.train.labels), corpus.mirrors) == ("mnist", 60, False)


def test_offline_the_message_says_where_the_files_go(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_DATA", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=f"uoft-cs/cifar100 in {tmp_path}/cifar100"):
        read("cifar100")


def test_a_named_set_takes_the_hubs_cached_snapshot(tmp_path, monkeypatch):
    repository = tmp_path / "hub/datasets--uoft-cs--cifar10"
    commit = "0b2714987fa478483af9968de7c934580d0bb9a2"
    write_parquet(repository / f"snapshots/{commit}/plain_text/train-0.parquet", *pictures())
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("b" * 40)  # it has moved on
    monkeypatch.setenv("SUREFOOT_DATA", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    assert read("cifar10").classes == ("c", "a", "b")


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(),
    reason="Debian's dataset-fashion-mnist is not installed",
)
def test_debians_fashion_mnist():
    corpus = read("fashion-mnist")
    assert corpus.train.inputs.shape == (60_000, 28, 28, 1)
    assert corpus.train.labels[:2].tolist() == ["Ankle boot", "T-shirt/top"]


def test_the_hub_s_cifar10_is_put_in_the_official_order(real_data):
    official = np.load(real_data / "cifar10_cscores.npz")["labels"]
    on_hub = np.arange(50_000).reshape(5, -1)[[3, 2, 1, 4, 0]].ravel()
    names = tuple("abcdefghij")
    part = Part(on_hub[:, None], np.array(names)[official[on_hub]], row_ids(50_000), "hub", names)
    corpus = in_official_order(Corpus("cifar10", part))
    np.testing.assert_array_equal(corpus.codes(corpus.train), official)
    np.testing.assert_array_equal(corpus.train.inputs[:, 0], corpus.train.ids.astype(int))


def test_cifar10_with_its_published_cscores(real_data):
    plan = surefoot.plan(
        real_data / "cifar10",
        recipe="curriculum",
        score=real_data / "cifar10_cscores.npz",
        epochs=5,
        label_noise=0.4,
    )
    assert (plan["steps"], len(plan["pools"]), plan["pools"][0]) == (1760, 10, 9000)
    assert plan["data"]["labels_changed"] == pytest.approx(0.36, abs=0.01)
    assert "clean labels" in plan["notes"][0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("digit", "Did you mean 'digits'"),
        ((np.zeros((4, 2)), [0, 1]), "4 samples and 2 labels"),
        ((np.zeros((4, 2)), [1] * 4), "two classes"),
        ((np.zeros((4, 2)), np.eye(4)), "argmax"),
        ((np.zeros((2, 2)), [0, 0.5]), "Sample 1 has the label 0.5"),
        ((np.zeros((2, 2)), ["a", None]), "Sample 1 has the label None"),
        (([[0, 1], [np.nan, 1]], [0, 1]), "Sample 1 holds NaN"),
        ((np.zeros((2, 2)), [0, 1]), "spared for validation"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        surefoot.plan(data)


def test_damaged_files_are_refused():
    np.savez("objects.npz", x_train=np.array([{}]), y_train=[0])
    with pytest.raises(InputError, match="never loaded"):
        read("objects.npz")
    write_idx("set", *pictures(channels=1))
    file = Path("set/t10k-images-idx3-ubyte")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="promises the shape"):
        read("set")
    Path("bad.parquet").write_text("not parquet")
    with pytest.raises(InputError, match="cannot be read as parquet"):
        read("bad.parquet")

"""benchmarks/findings/record.py, by which the full-scale studies go on from machine to machine."""

import gzip
import importlib
import json

import numpy as np
import pytest
from helpers import ROOT
from sklearn.datasets import load_digits

import surefoot

TEACHER = {"recipe": "standard", "record_scores": True, "score": "entropy"}
STUDENT = {"recipe": "max-entropy", "teacher": "teacher", "teacher_scores": "recorded"}
pytestmark = pytest.mark.usefixtures("no_report", "no_figures")


@pytest.fixture
def record(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "findings")
    return importlib.import_module("record")


def train(folder, arms, trained, data=None):
    return surefoot.study(
        {"data": "digits", "options": {"model": "mlp", "rounds": 3}, "arms": arms},
        data=data,
        out=folder,
        seeds=1,
        workers=0,
        progress=False,
        callback=lambda entry: trained.add(entry["arm"]),
    )


def test_a_study_goes_on_from_its_record_and_trains_only_a_teacher_again(record, tmp_path):
    here, there, last = (tmp_path / name / "study" for name in ("here", "there", "last"))
    records, arms = tmp_path / "records", {"standard": {}, "teacher": TEACHER}
    first = train(here, arms, set())
    record.keep(here, records)

    arms["student"] = STUDENT
    for folder, missing in ((there, {"teacher", "student"}), (last, set())):
        record.restore(folder, records)
        found = train(folder, arms, trained := set())
        record.keep(folder, records)
        assert trained == missing
        assert found.to_dict()["counts"]["done"] == 3
        for metric in ("accuracy", "recalibrated_ece", "top_class_share"):
            expected = first.arms["standard"]["test"][metric]["mean"]
            assert found.arms["standard"]["test"][metric]["mean"] == pytest.approx(expected, 1e-5)

    texts = [gzip.decompress(file.read_bytes()).decode() for file in records.glob("study/*")]
    assert len(texts) == 3 and not any(str(tmp_path) in text for text in texts)


def test_a_noisy_curriculums_record_has_the_wrong_labels_in_each_pool(record, tmp_path):
    x, y = load_digits(return_X_y=True)
    np.savez(data := str(tmp_path / "mine.npz"), x_train=x, y_train=y)
    arms = {"curriculum": {"label_noise": 0.4, "cscore_epochs": 5}}
    train(tmp_path / "study", arms, set(), data)
    record.keep(tmp_path / "study", tmp_path / "records", data)
    (file,) = tmp_path.glob("records/study/*")
    shares = json.loads(gzip.decompress(file.read_bytes()))["wrong_in_pools"]
    assert len(shares) == 3 and shares[0] < 0.05 < shares[-1] <= 0.4

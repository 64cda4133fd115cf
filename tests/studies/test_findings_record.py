"""benchmarks/findings/record.py, by which the full-scale studies go on from machine to machine."""

import gzip
import runpy
from pathlib import Path

import pytest

import surefoot

RECORD = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "findings" / "record.py"))
TEACHER = {"recipe": "standard", "record_scores": True, "score": "entropy"}
STUDENT = {"recipe": "max-entropy", "teacher": "teacher", "teacher_scores": "recorded"}


def train(folder, arms, trained):
    return surefoot.study(
        {"data": "digits", "options": {"model": "mlp", "rounds": 3}, "arms": arms},
        out=folder,
        seeds=1,
        workers=0,
        progress=False,
        callback=lambda entry: trained.add(entry["arm"]),
    )


@pytest.mark.usefixtures("no_report", "no_figures")
def test_a_study_goes_on_from_its_record_and_trains_only_a_teacher_again(tmp_path):
    here, there, last = (tmp_path / name / "study" for name in ("here", "there", "last"))
    records, arms = tmp_path / "records", {"standard": {}, "teacher": TEACHER}
    first = train(here, arms, set())
    RECORD["keep"](here, records)

    arms["student"] = STUDENT
    for folder, missing in ((there, {"teacher", "student"}), (last, set())):
        RECORD["restore"](folder, records)
        found = train(folder, arms, trained := set())
        RECORD["keep"](folder, records)
        assert trained == missing
        assert found.to_dict()["counts"]["done"] == 3
        for metric in ("accuracy", "recalibrated_ece", "top_class_share"):
            expected = first.arms["standard"]["test"][metric]["mean"]
            assert found.arms["standard"]["test"][metric]["mean"] == pytest.approx(expected, 1e-5)

    texts = [gzip.decompress(file.read_bytes()).decode() for file in records.glob("study/*")]
    assert len(texts) == 3 and not any(str(tmp_path) in text for text in texts)

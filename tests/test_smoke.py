"""Each dependency at work once. `.ci/lower-bounds` runs this on the oldest versions too."""

import json
from pathlib import Path

import pandas as pd
import pytest
from own_data import customers, photo_folder, questions, write_csv
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning")


def test_a_missing_argument_is_a_usage_error_and_help_prints(cli):
    ended = cli("train")
    assert ended.status == 2 and "DATA" in ended.err
    assert "--ignore-column" in cli("train", "--help").out


def test_a_table_is_trained_on_predicted_and_audited(cli):
    rows = [row | {"day": f"{n % 28 + 1}/3/2024", "a": 1} for n, row in enumerate(customers(500))]
    assert cli("train", write_csv("t.csv", rows), "--ignore-column", "a", "--out", "r").status == 0
    for out in ("p.xlsx", "p.parquet"):
        assert cli("predict", "r", "t.csv", "--out", out).status == 0
    audited = json.loads(cli("audit", "p.xlsx", "--json", "--out", "audit").out)
    written = pd.read_parquet("p.parquet")
    assert audited["accuracy"] == pytest.approx((written.label == written.prediction).mean())
    assert audited["accuracy"] > 0.8 and "<svg" in Path("audit/report.html").read_text("utf-8")


def test_texts_are_scored(cli):
    ended = cli("score", write_csv("t.csv", questions()), "--out", "s.csv", "--json")
    assert json.loads(ended.out)["n"] == 90


def test_avif_images_are_read(cli):
    for file in photo_folder("set", each=4):
        Image.open(file).save(file.with_suffix(".avif"))
        file.unlink()
    plan = json.loads(cli("train", "set", "--plan", "--json").out)
    assert plan["data"]["classes"] == ["blue", "green", "red"]

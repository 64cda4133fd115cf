import importlib
import json
import sys
from pathlib import Path

import pytest
import torch
from own_loops import LABELS, SHRINKING, logits_of, plain_rounds

from surefoot import Accumulator, InputError, Sampler, metrics


def test_a_loop_writes_its_history_and_report(open_page):
    sampler, logits = Sampler(LABELS, **SHRINKING), 5 * logits_of(range(100))
    for round in sampler.rounds():
        for batch in sampler:
            sampler.observe(batch, logits_of(batch))
        if round % 2:
            seen = Accumulator()
            seen.update(LABELS, logits=logits)
            sampler.record(validation=seen, loss=torch.tensor(0.5, requires_grad=True), lr=0.1)
    torch.save(sampler.state_dict(), "state.pt")
    (resumed := Sampler(LABELS, **SHRINKING)).load_state_dict(torch.load("state.pt"))
    resumed.write_report("out/a", classes=["<script>alert(1)</script>", "$x$", "c"])

    history = [json.loads(line) for line in Path("out/a/history.jsonl").read_text().splitlines()]
    assert [(entry["steps"], entry["loss"]) for entry in history] == [
        (10, None),
        (13, 0.5),
        (16, None),
        (19, 0.5),
    ]
    assert history[3]["validation"]["nll"] == pytest.approx(metrics.nll(LABELS, logits=logits))
    page = open_page("out/a/report.html")
    text = page.inner_text("main")
    assert f"Accuracy\n{metrics.accuracy(LABELS, logits=logits):.1%}" in text
    assert "of 100 validation samples" in text
    assert "Overconfident" in text
    assert "19 steps, 1.9 epoch equivalents" in text
    assert page.locator("svg[role=img]").count() == 5


def test_a_binary_model_is_reported_by_its_positive_class():
    labels, logits = LABELS % 2, logits_of(range(100))[:, :1] + 3
    sampler, seen = Sampler(labels, rounds=1), Accumulator()
    list(sampler)
    seen.update(labels, logits=logits)
    sampler.record(test=seen)
    sampler.write_report("out")
    page = Path("out/report.html").read_text()
    assert "of 100 test samples" in page
    assert "Its probabilities are too high" in page


@pytest.mark.parametrize("extra", ["lightning", "transformers"])
def test_a_missing_extra_names_its_install_command(extra, monkeypatch):
    monkeypatch.delitem(sys.modules, f"surefoot.integrations.{extra}", raising=False)
    absent = {"lightning": "lightning.pytorch", "transformers": "accelerate"}[extra]
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install .*"{extra}[<>]'):
        importlib.import_module(f"surefoot.integrations.{extra}")


def test_a_report_says_what_it_lacks_and_overwrites_no_run(tmp_path):
    sampler = Sampler(LABELS, **SHRINKING)
    with pytest.raises(InputError, match="Train first"):
        sampler.write_report("out")
    plain_rounds(sampler, stop=12)
    with pytest.raises(InputError, match="has 2 names"):
        sampler.write_report("out", classes="ab")
    with pytest.raises(InputError, match="Accumulator, not a dict"):
        sampler.record(validation={"ece": 0.1})
    sampler.write_report("out")
    page = Path("out/report.html").read_text()
    assert "No predictions were recorded" in page
    assert "Trained 2 of 4 rounds. Cost: 12 steps" in page
    (tmp_path / "out" / "recipe.toml").touch()
    with pytest.raises(InputError, match="holds a run"):
        sampler.write_report("out")

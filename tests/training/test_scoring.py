import csv
import io
import json
import re
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import blobs, linear, options, pictures
from own_data import photo_folder, questions, write_csv
from PIL import Image

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import make_rows
from surefoot.learners.cross_prediction import held_out_log_probs
from surefoot.learners.learner import Context
from surefoot.learners.network.network import Network
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare

FAST = {"model": linear, "epochs": 4, "batch_size": 20, "optimizer": "sgd", "precision": "fp32"}
WRONG = [5, 50, 100]
pytestmark = pytest.mark.filterwarnings("ignore::surefoot.SurefootWarning")


def mislabelled(n=150, names=("a", "b", "c"), wrong=WRONG):
    x, y = blobs(n)
    x[:, 1:] += 4 * np.eye(3)[y]
    y[wrong] = (y[wrong] + 1) % 3
    return x, np.array(names)[y]


def score(data=None, **given):
    return surefoot.score(
        mislabelled() if data is None else data, progress=False, **{**FAST, **given}
    )


def rows_of(path):
    with Path(path).open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def passes(empty_cache):
    """For each network: the batches that it trained on, and those it scored, with the logits."""
    seen = {}

    def record(module, inputs, logits):
        if isinstance(module, Network) and inputs[0].any():
            trained, scored = seen.setdefault(module, ([], []))
            batch = inputs[0].numpy().copy()
            trained.append(batch) if module.training else scored.append((batch, logits))

    hook = torch.nn.modules.module.register_module_forward_hook(record)
    yield seen
    hook.remove()


def row_numbers(batches):
    return np.concatenate(batches)[:, 0].astype(int)


def test_wrong_labels_are_flagged_and_their_true_class_suggested():
    scores = score()
    assert scores.ids.tolist() == [str(row) for row in range(150)]
    assert np.flatnonzero(scores.suspect).tolist() == WRONG
    assert sorted(np.argsort(scores.difficulty)[-3:]) == sorted(scores.worst_first()[:3]) == WRONG
    assert scores.suggested_labels[WRONG].tolist() == ["c", "c", "b"]
    assert scores.to_dict()["classes"][0] == {
        "class": "a",
        "n": 52,
        "suspects": 2,
        "suspect_rate": 2 / 52,
        "mostly_suggested": "c",
    }
    assert not list(Path().glob("*.csv"))


def test_difficulty_is_the_mean_loss_under_models_that_did_not_train_on_the_sample(passes):
    (x, names), (val_x, val_names) = mislabelled(), mislabelled(12, wrong=[3])
    val_x[:, 0] += 150
    scores = score((x, names), val=(val_x, val_names), cscore_folds=3, cscore_repeats=2)
    labels = torch.tensor(np.unique(np.r_[names, val_names], return_inverse=True)[1])
    losses = [[] for _ in labels]
    for trained, scored in passes.values():
        rows = row_numbers([batch for batch, _ in scored])
        assert not set(rows) & set(row_numbers(trained))
        assert len(row_numbers(trained)) == 4 * 108
        logits = torch.cat([logits for _, logits in scored])
        found = torch.nn.functional.cross_entropy(logits, labels[rows], reduction="none")
        for row, loss in zip(rows, found.tolist(), strict=True):
            losses[row].append(loss)
    assert [len(of_sample) for of_sample in losses] == [2] * 162
    assert scores.difficulty == pytest.approx([np.mean(of) for of in losses], abs=1e-5)
    assert scores.ids[153] == "val/3" and scores.suspect[153]


def test_a_second_call_trains_nothing(passes):
    first = score()
    passes.clear()
    assert score().difficulty.tolist() == first.difficulty.tolist() and not passes


@pytest.mark.parametrize(("augment", "views"), [("crop", 1), ("flip", 2)])
def test_a_mirror_image_is_scored_only_where_training_mirrors(passes, augment, views):
    score(pictures(), augment=augment, epochs=1)
    for _, scored in passes.values():
        assert len(scored) == views
        assert (scored[-1][0] == scored[0][0][:, :, :: (-1) ** (views - 1)]).all()


def test_folds_keep_groups_whole(passes):
    corpus, given = read_corpus(mislabelled(), options()), options(**FAST)

    def run(groups):
        grouped = replace(corpus, train=replace(corpus.train, groups=groups.astype(str)))
        held_out_log_probs(make_rows(grouped, given).train, given, Context())

    run(np.arange(150) // 5)
    assert len(passes) == 4
    for trained, scored in passes.values():
        held = row_numbers([batch for batch, _ in scored])
        assert not set(held // 5) & set(row_numbers(trained) // 5)
    few = pd.DataFrame({"x": np.arange(150) % 7, "user_id": np.arange(150) // 50, "label": "a"})
    with pytest.raises(surefoot.InputError, match="more than the 3 groups"):
        score(few.assign(label=np.arange(150) % 2), cscore_folds=4)


@pytest.mark.parametrize("names", [("a", "b", "c"), ("=a", "drop", "007")])
def test_the_file_feeds_training_and_a_second_scoring(names):
    data = mislabelled(names=names)
    score(data, out="first.csv")
    rows = rows_of("first.csv")
    assert list(rows[0]) == [
        *("id", "label", "difficulty", "suggested_label", "suspect"),
        *("sample", "duplicate_group", "unfamiliarity"),
    ]
    assert sorted(int(row["id"]) for row in rows[:3]) == WRONG
    for row in rows[:2]:
        row["label"] = row["suggested_label"]
    rows[2]["drop"] = "yes"
    with Path("mended.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[2])
        writer.writeheader()
        writer.writerows(rows)

    again = score(data, label_file="mended.csv", out="second.csv")
    assert len(again.ids) == 149 and not again.suspect.any()
    given = {"score": "second.csv", "label_file": "second.csv", "batch_size": 20}
    job = prepare(data, request("curriculum", given))
    assert "changed the label of 2 and dropped 1" in job.notes[0]
    difficulty = dict(zip(again.ids, again.difficulty, strict=True))
    assert job.stored_scores.at(0) == pytest.approx([difficulty[i] for i in job.rows.train.ids])


@pytest.mark.parametrize("name", ["scores.csv", "scores.html"])
def test_only_files_that_nobody_has_changed_are_replaced(passes, name):
    score(out="scores.csv")
    before = Path(name).read_text()
    score(out="scores.csv", seed=1)
    assert Path(name).read_text() != before
    Path(name).write_text(edited := before.replace("a", "b", 1))
    passes.clear()
    with pytest.raises(surefoot.InputError, match=f"{name} exists.*work of yours"):
        score(out="scores.csv", seed=2)
    assert Path(name).read_text() == edited and not passes


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mixup": 0.2}, "`mixup` has no effect on scoring"),
        ({"recipe": "curriculum"}, "`recipe` has no effect"),
        ({"test": blobs()}, "`test` has no effect"),
        ({"val_fraction": 0.2}, "`val_fraction` has no effect"),
        ({"cscore_epochs": 2}, "Use `epochs`"),
        ({"cscore_folds": 1}, "`cscore_folds` must be"),
        ({"cscore_folds": 151}, "more than the 150 samples"),
        ({"out": "scores.html"}, "no name for a table"),
    ],
)
def test_what_cannot_take_effect_is_refused(given, message):
    with pytest.raises(surefoot.InputError, match=message):
        score(**given)


def test_flagging_most_labels_draws_a_note():
    x, y = blobs(600, 10)
    x[:, 1:] += 4 * np.eye(10)[y]
    at_random = np.random.default_rng(0).integers(10, size=600)
    for wrong, is_noted in ((0.2, False), (0.7, True)):
        scores = score((x, np.where(np.arange(600) < 600 * wrong, at_random, y)))
        assert ("Most labels are flagged" in " ".join(scores.notes)) == is_noted


def test_useless_models_and_tiny_classes_draw_notes():
    x, names = mislabelled()
    names[:] = "a"
    names[:2] = "b"
    notes = " ".join(score((x, names)).notes)
    assert "no better than always naming" in notes and "too few samples to learn b" in notes


def test_the_command_prints_a_summary_or_json(cli):
    x, names = mislabelled()
    np.savez("data.npz", x_train=x, y_train=names)
    arguments = ("score", "data.npz", "--batch-size", 20, "--epochs", 2, "--out", "a/b.csv")
    ended, about = cli(*arguments), json.loads(cli(*arguments, "--json").out)
    flagged = sum(row["suspect"] == "True" for row in rows_of(about["out"]))
    assert ended.status == 0 and f"{flagged} of 150 labels" in ended.out
    assert about["suspects"] == flagged > 0 and Path(about["page"]).is_file()
    assert cli("score", "data.npz", "--order", "random").status == 2


@pytest.mark.parametrize(("cell", "fault"), [("inf", "infinite"), ("n/a", "missing")])
def test_a_score_file_needs_finite_difficulties(cell, fault):
    Path("s.csv").write_text("id,difficulty\n" + "".join(f"{i},{cell}\n" for i in range(150)))
    with pytest.raises(surefoot.InputError, match=rf"line \d: the difficulty is {fault}"):
        surefoot.plan(mislabelled(), recipe="curriculum", score="s.csv")


def test_the_page_shows_photos_from_their_files_and_not_as_squeezed_for_training():
    for index, file in enumerate(photo_folder("photos", each=4)):
        Image.open(file).resize((448, 224)).convert("L" if index else "RGB").save(file)
    score("photos", out="scores.csv", model="mlp", image_size=8, epochs=1)
    shown = re.findall(r'<img src="data:image/\w+;base64,([^"]+)', Path("scores.html").read_text())
    assert [Image.open(io.BytesIO(b64decode(data))).size for data in shown] == [(224, 112)] * 12


def test_the_page_shows_the_worst_pictures_and_keeps_text_as_text(open_page):
    x, y = pictures(90)
    names = np.array(["<script>alert(1)</script>", "b", "c"])[y]
    names[0] = "c"
    x[0, 0, 0] = 1, 2, 3
    score((x, names), out="scores.csv", model="mlp", augment="none")
    page = open_page("scores.html")
    worst = page.locator("figure").first
    assert "labelled c\nlooks like <script>alert(1)</script>\nid 0" in worst.inner_text()
    corner = """image => {
        const context = new OffscreenCanvas(8, 8).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, 1, 1).data];
    }"""
    assert worst.locator("img").evaluate(corner) == [1, 2, 3, 255]


def test_a_grouped_table_is_scored_by_its_own_ids_and_shown_as_rows(open_page):
    x, names = mislabelled()
    with Path("table.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "shop", "u", "v", "w", "remark", "label"])
        for row, name in enumerate(names):
            writer.writerow([f"r{row}", row // 5, *x[row, 1:], f"<b>{row % 2}</b>", name])
    scores = score("table.csv", group_column="shop", out="scores.csv")
    assert {f"r{row}" for row in WRONG} == set(scores.ids[scores.worst_first()[:3]])
    row = scores.worst_first()[0]
    shown = open_page("scores.html").locator(".prose tbody tr").first.inner_text().split("\t")
    assert shown[:3] == [f"r{row}", names[row], scores.suggested_labels[row]]
    assert shown[4:] == [*map(str, x[row, 1:]), f"<b>{row % 2}</b>"]


def test_the_table_shows_each_sample_its_copies_and_how_unlike_the_others_it_is():
    rows = questions(150)
    rows[7]["text"] = "Zebras gallop\x0b quickly"
    rows[3]["text"] = rows[40]["text"] = "where is my new card please, and my old loan"
    surefoot.score(write_csv("data.csv", rows), model="linear", out="out.csv", progress=False)
    found = {int(row["id"]): row for row in rows_of("out.csv")}
    assert found[3]["sample"] == rows[3]["text"] and found[7]["sample"] == "Zebras gallop  quickly"
    group = found[3]["duplicate_group"]
    assert {id_ for id_, row in found.items() if row["duplicate_group"] == group} == {3, 40}
    assert found[7]["duplicate_group"] == ""
    assert max(found, key=lambda id_: float(found[id_]["unfamiliarity"])) == 7

"""The manual's commands and Python run on small stand-ins for their files, and give results."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, TINY_RUN, allowing, blobs, pictures, train
from own_data import (
    customers,
    photo_folder,
    questions,
    tiny_image_model,
    write_csv,
    write_idx,
)
from sklearn.linear_model import LogisticRegression

import surefoot

PAGES = {
    path.relative_to(ROOT).as_posix(): path
    for path in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")))
}
# Too long for a test as printed. A flag here replaces the page's.
SHORTENED = {
    "study mine.toml": {"--seeds": "1", "--epochs": "3", "--train-size": "300", "--workers": "0"},
    "study curriculum-paper": {"--score": "cscore"},
    "train digits": {"--epochs": "3"},
}
# A flag that asks for a column of the table of predictions.
COLUMNS = {"--target-accuracy": "abstain", "--coverage": "set"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def steps(page):
    """Its commands and Python, in their order. A synopsis is indented, and so is none of them."""
    text = PAGES[page].read_text("utf-8")
    return [
        (language, step)
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
        for step in (block.splitlines() if language == "sh" else [block])
    ]


def write_predictions(name, classes, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(200) % len(classes)
    logits = random.normal(size=(200, len(classes))) + 2 * np.eye(len(classes))[labels]
    table = pd.DataFrame(logits, columns=[f"logit_{name}" for name in classes])
    halves = np.arange(200) // 100
    table.assign(label=np.array(classes)[labels], region=halves, sex=halves).to_csv(name)


def renamed(rows, label):
    return [{label if name == "label" else name: cell for name, cell in r.items()} for r in rows]


def month(name):
    rows = pd.DataFrame(questions(300, len(name)))
    rows.loc[::6, "label"] = "lost"
    rows.loc[::6, "text"] = [f"thief stole {len(name)}{row * 7919} wallet" for row in range(50)]
    return rows


@pytest.fixture
def stand_ins(monkeypatch, no_report):
    # The page of `review` would wait for its reader. tests/reviewing is that reader.
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: None)
    monkeypatch.setattr("webbrowser.open", lambda address: True)
    for seed, name in enumerate(("test", "val", "new", "old")):
        write_predictions(f"{name}.csv", ["cat", "dog", "owl"], seed)
    write_predictions("fraud.csv", ["fine", "fraud"], 0)
    photo_folder("photos")
    photo_folder("new_photos", each=2, seed=1)

    texts = {"banking77": "category", "questions": "label", "sentences": "label"}
    for name, label in (texts | {"adult": "income"}).items():
        Path(name).mkdir()
        for seed, split in enumerate(("train", "test")):
            rows = questions(240, seed) if name in texts else customers(seed=seed)
            write_csv(f"{name}/{split}.csv", renamed(rows, label))
    votes = pd.read_csv("sentences/train.csv")[["label"]].rename_axis("id")
    pd.concat([votes.assign(annotator=name) for name in "ab"]).to_csv("votes.csv")

    answers = pd.DataFrame(questions(240)).rename_axis("id")
    answers.assign(region=answers.index % 2).to_csv("answers.csv")
    answers[["text"]].to_csv("tickets.csv")
    Path("classes.txt").write_text("\n".join(answers.label.unique()))

    write_csv("census.csv", renamed(customers(), "income"))
    write_csv("january.csv", questions(450))
    for name in ("february", "march"):
        month(name)[["text"]].to_csv(f"{name}.csv", index=False)
    visits = pd.DataFrame(customers())
    visits.assign(
        patient_id=np.arange(200) // 4,
        seen=pd.date_range("2024-01-01", periods=200),
        discharge_note=np.where(visits.label == "go", "yes", ""),
    ).to_csv("visits.csv", index=False)

    write_idx("named/cifar10", *pictures(5600, channels=1, classes=10))
    write_idx("others", *pictures(100, channels=1, classes=10, seed=1))
    for file in Path("others").glob("t10k-*"):
        file.replace(Path("named/cifar10", file.name))
    monkeypatch.setenv("SUREFOOT_DATA", str(Path("named").absolute()))
    Path("mine.toml").write_text(blocks("docs/studies.md", "toml")[0])
    study = surefoot.study
    brief = {"seeds": 1, "epochs": 3, "workers": 0, "train_size": 300}
    monkeypatch.setattr(surefoot, "study", lambda spec, **given: study(spec, **given | brief))


def fill_in(path, column, answers):
    rows = pd.read_csv(path)
    rows.assign(**{column: answers(rows)}).to_csv(path, index=False)


def prepare_for(command):
    """Do what the page asks of its reader between two commands, and download nothing."""
    if "runs/given/check.csv" in command:
        fill_in("runs/given/check.csv", "true_label", lambda rows: rows["label"])
    if watched := re.search(r"watch/(\w+)/check.csv", command):
        fill_in(watched[0], "label", lambda rows: month(watched[1]).label[rows.id].to_numpy())
    if re.search("(estimate answers|train tickets).csv", command) and Path("next.csv").exists():
        truth = pd.read_csv("answers.csv").label
        fill_in("next.csv", "label", lambda rows: truth[rows.id].to_numpy())
        Path("next.csv").rename("checks.csv")
    elif "train" in command and "--checked checks.csv" in command:
        if Path("next.csv").exists():
            Path("next.csv").rename("checks.csv")
        else:
            surefoot.review("photos", next=10, progress=False).to_csv("checks.csv", index=False)
        fill_in("checks.csv", "label", lambda rows: rows["given_label"])
    if hub := re.search(r"hf:\S+", command):
        command = command.replace(hub[0], tiny_image_model("vit"))
    return re.sub(r"--minutes \d+", "--minutes 0", command)


def flags_of(arguments):
    """With the word after each, which is its value if it takes one."""
    following = zip(arguments, [*arguments[1:], None], strict=True)
    return {flag: value for flag, value in following if flag.startswith("--")}


def read_table(path):
    return pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)


def check_run(result, flags):
    assert 0 <= result["validation"]["accuracy"] <= 1
    assert surefoot.load(flags.get("--out", result["out"])).classes == result["data"]["classes"]
    assert result["noise"]["checked"] or "--checked" not in flags
    assert bool(result["noise"]["votes"]) == ("--votes" in flags)


def check_train(result, flags):
    if "--plan" in flags:
        assert result["data"]["train"] > 0
    else:
        check_run(result, flags)


def check_predictions(result, flags):
    rows = read_table(flags["--out"])
    assert len(rows) == result["n"] > 0
    assert np.allclose(rows.filter(like="prob_").sum(axis=1), 1)
    assert {column for flag, column in COLUMNS.items() if flag in flags} <= {*rows}


def check_recalibrate(result, flags):
    (check_run if Path(flags["--out"]).is_dir() else check_predictions)(result, flags)


def check_review(result, flags):
    if "--next" in flags:
        assert read_table(flags["--out"]).id.nunique() == int(flags["--next"])
    else:
        assert result["url"].startswith("http://127.0.0.1:")


def check_score(result, flags):
    assert read_table(flags["--out"]).suspect.sum() == result["suspects"]


def check_audit(result, flags):
    low, high = result["intervals"]["ece"]
    assert result["verdict"] and low <= result["ece"] <= high
    for flag, key in {"--against": "differences", "--by": "groups"}.items():
        assert bool(result.get(key)) == (flag in flags)
    if "--out" in flags:
        assert json.loads(Path(flags["--out"], "audit.json").read_text("utf-8")) == result


def check_export(result, flags):
    assert surefoot.load_onnx(flags["--out"]).classes
    assert ("abstain" in result["outputs"]) == ("--target-accuracy" in flags)


def check_monitor(result, flags):
    assert result["alarm"] == any(check["alarm"] for check in result["checks"])
    if "--out" in flags:
        assert len(read_table(f"{flags['--out']}/check.csv")) == len(result["to_check"]) > 0
    else:
        assert result["labelled"] > 0


def check_study(result, flags):
    if "--plan" in flags:
        assert result["arms"]
    elif "--minutes" in flags:
        assert result["counts"]["waiting"] > 0
    else:
        assert result["counts"]["done"] == len(read_table(f"{result['out']}/runs.csv")) > 0


def check_estimate(result, flags):
    assert sum(own["value"] for own in result["class_shares"].values()) == pytest.approx(1, abs=0.1)
    assert bool(result["groups"]) == ("--by" in flags)
    assert bool(result["guarantee"]) == ("--target-accuracy" in flags)


def check_compare(result, flags):
    assert result["changed"] == len(read_table(f"{result['out']}/changed.csv")) > 0
    assert result["verdict"] == ("better" if "--checked" in flags else None)


CHECKS = {
    "compare": check_compare,
    "audit": check_audit,
    "decide": check_predictions,
    "estimate": check_estimate,
    "export": check_export,
    "monitor": check_monitor,
    "predict": check_predictions,
    "recalibrate": check_recalibrate,
    "report": check_study,
    "review": check_review,
    "score": check_score,
    "study": check_study,
    "train": check_train,
}


def run_command(command, cli):
    arguments = shlex.split(prepare_for(command), comments=True)[1:]
    flags = flags_of(arguments)
    if "--status" not in flags:
        for flag, value in SHORTENED.get(" ".join(arguments[:2]), {}).items():
            arguments += [flag, value]
    ended = cli(*arguments, "--json")
    assert ended.status == 0, f"{command}\n{ended.err}"
    CHECKS[arguments[0]](json.loads(ended.out), flags)
    for flag in {"--save", "--report"} & {*flags}:
        assert Path(flags[flag]).stat().st_size


def readers_names():
    torch.manual_seed(0)
    x, y = blobs(300, 10)
    inputs, targets = torch.tensor(x, dtype=torch.float32), torch.tensor(y)
    model = torch.nn.Sequential(torch.nn.Linear(x.shape[1], 16), torch.nn.Linear(16, 10))
    logits, p = model(inputs).detach(), np.linspace(0.01, 0.99, 300)
    return {
        "surefoot": surefoot,
        "torch": torch,
        "LogisticRegression": LogisticRegression,
        "x": x,
        "y": y,
        "labels": targets,
        "logits": logits,
        "inputs": inputs,
        "model": model,
        "val_labels": y,
        "val_logits": logits,
        "val_x": inputs,
        "val_y": targets,
        "test_logits": logits,
        "p": p,
        "old_p": p**2,
        "regions": y % 2,
        "outcomes": np.where(np.random.default_rng(0).random(300) < p, "fraud", "fine"),
        "data": torch.utils.data.TensorDataset(inputs, targets),
        "loader": [(inputs, targets)],
    }


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)])
@allowing(*TINY_RUN, "Wrong labels alone could explain", "The logits carry no signal")
@allowing("watch/february/check.csv adds", "The model reads the texts", "The blend also reads")
def test_a_pages_commands_and_python_run_in_their_order(page, cli):
    if page == "docs/predict.md":
        train("banking77", "runs/banking77", label_column="category", epochs=1)
    for language, step in steps(page):
        if language == "sh":
            run_command(step, cli)
        else:
            exec(compile(step, page, "exec"), readers_names())


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", PAGES[page].read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, link

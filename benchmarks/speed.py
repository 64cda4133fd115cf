"""Each command and its Python call, beside the plain script that a user would write in its place.

    python benchmarks/speed.py DATA_FOLDER [--only predict-table ...] [--work FOLDER]

Commands and scripts are processes of their own, so their start-up counts. A Python call is timed
after its imports. Each starts with an empty cache, but for the features that its case names.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from audit_speed import FLAGS, visits
from plain_scripts import MINI_LM
from sklearn.datasets import make_classification

HERE, MINI = Path(__file__).resolve().parent, f"hf:{MINI_LM}"
RUNS = {
    "adult": "adult.csv",
    "adult-linear": "adult.csv --model linear",
    "defects": "defects.csv",
    "banking": f"banking.csv --encoder {MINI}",
    "chemprot": f"chemprot.csv --encoder {MINI}",
    "photos-run": "photos",
}
STUDY = 'data = "defects.csv"\n[arms.linear]\nmodel = "linear"\n[arms.trees]\nmodel = "boosting"\n'


class Case(NamedTuple):
    command: str
    call: str | None
    """The same in Python."""
    peer: str
    """A function of `plain_scripts.py`, and its arguments."""
    has_features: bool = False
    """Whether both sides find the pretrained features cached."""


def training(name: str, peer: str, has_features: bool = False, **options: str) -> Case:
    data = f"{name}.csv" if "photos" not in name else name
    flags = "".join(f" --{option} {value}" for option, value in options.items())
    return Case(f"train {data}{flags}", f"train({data!r}, **{options})", peer, has_features)


def predicting(run: str, data: str, peer: str) -> Case:
    return Case(f"predict {run} {data}", f"load({run!r}).decide({data!r})", peer)


def deciding(name: str) -> Case:
    return Case(
        f"decide {name}.csv --fit-on held.csv --coverage 0.95 --out ours.csv",
        f"decide('{name}.csv', fit_on='held.csv', coverage=0.95)",
        f"conformal_sets {name} held",
    )


def recalibrating(name: str) -> Case:
    command = f"recalibrate {name}.csv --fit-on held.csv --out ours.csv"
    return Case(command, None, f"recalibrate {name} held")


CASES = {
    "train-table": training("adult-5k", "boost adult-5k"),
    "train-large-table": training("adult", "boost adult"),
    "train-wide-table": training("defects", "boost defects"),
    "train-many-rows": training("generated", "boost generated"),
    "train-levels": training("levels", "one_hot levels", model="linear"),
    "train-text": training("chemprot", "fit_texts chemprot", encoder=MINI),
    "train-large-text": training("news", "fit_texts news", encoder=MINI),
    "train-cached-text": training("llm", "fit_encoded llm", True, encoder=MINI),
    "train-checked": training(
        "llm", "fit_encoded llm checks", True, encoder=MINI, checked="checks.csv"
    ),
    "train-photos": training("all-photos", "fit_photos all-photos"),
    "score-table": Case("score adult.csv", "score('adult.csv')", "suspects adult"),
    "review-text": Case(
        f"review llm.csv --encoder {MINI} --checked checks.csv --next 25",
        f"review('llm.csv', encoder='{MINI}', checked='checks.csv', next=25)",
        "least_likely_texts llm",
        has_features=True,
    ),
    "estimate": Case(
        "estimate labels.csv --checked label-checks.csv",
        "estimate('labels.csv', checked='label-checks.csv')",
        "corrected_shares labels label-checks",
    ),
    "predict-small-table": predicting("adult", "adult-1k.csv", "predict adult-200 adult-1k"),
    "predict-table": predicting("adult", "adult-325k.csv", "predict adult-200 adult-325k"),
    "predict-table-no-flag": Case(
        "predict adult adult-325k.csv --false-alarms 0",
        "load('adult').predict('adult-325k.csv')",
        "predict adult-200 adult-325k",
    ),
    "predict-wide-table": predicting(
        "defects", "defects-100k.csv", "predict defects-200 defects-100k"
    ),
    "predict-text": predicting("banking", "banking-test.csv", "encode_texts banking-test"),
    "predict-long-text": predicting("chemprot", "chemprot-test.csv", "encode_texts chemprot-test"),
    "predict-photos": predicting("photos-run", "photos", "encode_photos photos"),
    "decide": deciding("logits"),
    "decide-large": deciding("logits-500k"),
    "recalibrate": recalibrating("logits"),
    "recalibrate-large": recalibrating("logits-500k"),
    "monitor": Case(
        "monitor adult adult-100k.csv",
        "monitor('adult', 'adult-100k.csv')",
        "drift adult-200 adult adult-100k",
    ),
    "compare": Case(
        "compare adult-linear adult adult-test.csv",
        "compare('adult-linear', 'adult', 'adult-test.csv')",
        "sign_test adult-20 adult-200 adult-test",
    ),
    "audit": Case(f"audit visits.csv {' '.join(FLAGS)}", None, "audit visits"),
    "report": Case("report adult", None, "diagrams adult"),
    "study": Case("study study.toml", "study('study.toml')", "over_seeds defects"),
    "export": Case(
        "export adult-linear --out m.onnx", "export('adult-linear', 'm.onnx')", "to_onnx"
    ),
}
CALL = """
import time, surefoot
surefoot.train, surefoot.{name}
began = time.perf_counter()
surefoot.{call}
print(time.perf_counter() - began)
"""


def write_inputs(data: Path) -> None:
    random = np.random.default_rng(0)
    adult, test = (
        pd.read_csv(data / f"adult/{split}.csv").rename(columns={"income": "label"})
        for split in ("train", "test")
    )
    banking = pd.read_csv(data / "banking77/train.csv").rename(columns={"category": "label"})
    truth = pd.read_csv(data / "machine/banking_llm/truth.csv")
    levels = {
        f"c{n}": np.char.add("v", random.integers(3000, size=10_000).astype(str)) for n in range(10)
    }
    labels = pd.DataFrame({"label": random.choice([*"abcde"], 100_000)})
    answers = labels.sample(300, random_state=0).rename_axis("id").reset_index()
    defects = pd.read_csv(data / "machine/defects/train.csv").drop(columns=["id", "project"])
    features, classes = make_classification(
        200_000, 30, n_informative=15, n_classes=5, random_state=0
    )
    held, logits = (
        np.load(data / f"predictions/cifar10_resnet50_{s}.npz") for s in ("val", "test")
    )
    tables = {
        "defects": defects,
        "defects-100k": defects.drop(columns="label").sample(100_000, replace=True, random_state=0),
        "generated": pd.DataFrame(features.round(4)).add_prefix("x").assign(label=classes),
        "chemprot": pd.read_csv(data / "machine/chemprot/train.csv"),
        "chemprot-test": pd.read_csv(data / "machine/chemprot/test.csv", usecols=["text"]),
        "news": pd.read_csv(data / "noisy/news/train.csv"),
        "held": pd.DataFrame(held["logits"]).add_prefix("logit_").assign(label=held["labels"]),
        "logits": pd.DataFrame(logits["logits"]).add_prefix("logit_"),
        "adult": adult,
        "adult-test": test,
        "adult-5k": adult[:5000],
        "levels": adult[:10_000].assign(**levels),
        "banking": banking,
        "banking-test": pd.read_csv(data / "banking77/test.csv", usecols=["text"]),
        "llm": pd.read_csv(data / "machine/banking_llm/train.csv"),
        "checks": truth.sample(300, random_state=0).assign(drawn="random"),
        "labels": labels,
        "label-checks": answers.assign(
            drawn="random", label=np.r_[answers.label[:250], ["a"] * 50]
        ),
        "visits": visits(1_000_000),
    }
    for size in (1, 100, 325):
        rows = test.drop(columns="label").sample(1000 * size, replace=True, random_state=0)
        tables[f"adult-{size}k"] = rows.assign(fnlwgt=random.permutation(rows.fnlwgt))
    tables["logits-500k"] = tables["logits"].sample(500_000, replace=True, random_state=0)
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    for file in sorted((data / "flowers").glob("*/*.jpg"))[::5]:
        (folder := Path("photos", file.parent.name)).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    shutil.copytree(data / "flowers", "all-photos", dirs_exist_ok=True)
    Path("study.toml").write_text(STUDY)
    for line in (
        "encode_texts llm",
        "save_trees adult 20",
        "save_trees adult",
        "save_trees defects",
    ):
        timed(plain(line))
    timed(command(CASES["train-cached-text"].command))
    shutil.copytree("cache/features", "features")


def command(line: str) -> list[str]:
    return ["-m", "surefoot", *line.split()]


def plain(line: str) -> list[str]:
    return [str(HERE / "plain_scripts.py"), *line.split()]


def timed(arguments: list[str], has_features: bool = False) -> tuple[float, float, str]:
    """Wall and CPU seconds, and what was printed."""
    for leftover in ("runs", "cache", "compare", "estimate"):
        shutil.rmtree(leftover, ignore_errors=True)
    if has_features:
        shutil.copytree("features", "cache/features")
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    ended = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if ended.returncode:
        sys.exit(ended.stderr)
    return wall, sum(after[:2]) - sum(before[:2]), ended.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--work", type=Path, default=Path("runs/speed"))
    given = parser.parse_args()
    data = given.folder.resolve()
    given.work.mkdir(parents=True, exist_ok=True)
    os.chdir(given.work)
    os.environ["SUREFOOT_CACHE"] = str(Path("cache").resolve())
    if not Path("features").exists():
        write_inputs(data)
    print(f"{'seconds':24}{'command':>9}{'its CPU':>9}{'Python':>9}{'peer':>9}")
    for name in given.only:
        line, call, peer, has_features = CASES[name]
        for folder, flags in RUNS.items():
            if folder in line.split() and not Path(folder).exists():
                timed(command(f"train {flags} --out {folder}"))
        figures = [*timed(command(line), has_features)[:2], np.nan, timed(plain(peer))[0]]
        if call:
            script = CALL.format(name=call.split("(")[0], call=call)
            figures[2] = float(timed(["-c", script], has_features)[2].splitlines()[-1])
        print(f"{name:24}" + "".join(f"{own:9.1f}" for own in figures), flush=True)


if __name__ == "__main__":
    main()

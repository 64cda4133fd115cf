"""Each command and its Python call, beside the plain script that a user would write in its place.

    python benchmarks/speed.py DATA_FOLDER [--only predict-table ...] [--work FOLDER]

Commands and scripts are processes of their own, so their start-up counts. A Python call is timed
after its imports. Folds are never cached, and pretrained features only for `train`.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from audit_speed import FLAGS, visits

READ = """
import pandas as pd
def read(name):
    rows = pd.read_csv(name)
    return rows.astype({c: "category" for c in rows.select_dtypes(exclude="number")})
"""
BOOST = """
import lightgbm
from sklearn.calibration import CalibratedClassifierCV
rows = read("{}.csv")
CalibratedClassifierCV(lightgbm.LGBMClassifier(verbose=-1)).fit(rows, rows.pop("label"))
"""
ONE_HOT = """
from sklearn.linear_model import LogisticRegressionCV
rows = read("levels.csv")
labels = rows.pop("label")
from sklearn.preprocessing import OneHotEncoder
LogisticRegressionCV().fit(OneHotEncoder().fit_transform(rows.select_dtypes("category")), labels)
"""
PREDICT = """
import lightgbm
rows = read("{}.csv")
probs = lightgbm.Booster(model_file="trees.txt").predict(rows)
pd.DataFrame(dict(prediction=probs > 0.5, no=1 - probs, yes=probs)).to_csv("theirs.csv")
"""
DRIFT = """
import lightgbm
from scipy import stats
old, new = read("adult.csv"), read("adult-100k.csv")
lightgbm.Booster(model_file="trees.txt").predict(new).mean()
for name in new:
    if new[name].dtype == "category":
        stats.chi2_contingency(pd.DataFrame([o[name].value_counts() for o in (old, new)]).fillna(0))
    else:
        stats.ks_2samp(old[name], new[name], method="asymp")
"""
ENCODE = """
import pandas as pd, torch, transformers
name = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True)
model = transformers.AutoModel.from_pretrained(name, local_files_only=True)
texts = pd.read_csv("{}.csv").text.tolist()
with torch.no_grad():
    for start in range(0, len(texts), 32):
        batch = tokenizer(texts[start : start + 32], padding=True, return_tensors="pt")
        model(**batch).last_hidden_state.mean(dim=1)
"""
PHOTOS = """
import pathlib, torch, transformers
from PIL import Image
name = "facebook/dinov2-small"
processor = transformers.AutoImageProcessor.from_pretrained(name, local_files_only=True)
model = transformers.AutoModel.from_pretrained(name, local_files_only=True)
files = sorted(pathlib.Path("photos").rglob("*.jpg"))
with torch.no_grad():
    for start in range(0, len(files), 32):
        model(**processor([*map(Image.open, files[start : start + 32])], return_tensors="pt"))
"""
SUSPECTS = """
import lightgbm
from sklearn.model_selection import cross_val_predict
rows = read("adult.csv")
labels = rows.pop("label")
cross_val_predict(lightgbm.LGBMClassifier(verbose=-1), rows, labels, method="predict_proba")
"""
AUDIT = """
import pandas as pd, audit_speed
audit_speed.peers(pd.read_csv("visits.csv", parse_dates=["seen"]))
"""
MINI = "hf:sentence-transformers/all-MiniLM-L6-v2"
RUNS = {
    "adult": "adult.csv",
    "adult-linear": "adult.csv --model linear",
    "banking": f"banking.csv --encoder {MINI}",
    "photos-run": "photos",
}
# For each case: the command, the same in Python, and the peer.
CASES = {
    "train-table": ("train adult-5k.csv", "train('adult-5k.csv')", READ + BOOST.format("adult-5k")),
    "train-large-table": ("train adult.csv", "train('adult.csv')", READ + BOOST.format("adult")),
    "train-levels": (
        "train levels.csv --model linear",
        "train('levels.csv', model='linear')",
        READ + ONE_HOT,
    ),
    "train-text": (f"train llm.csv --encoder {MINI}", f"train('llm.csv', encoder='{MINI}')", None),
    "train-text-checked": (
        f"train llm.csv --encoder {MINI} --checked checks.csv",
        f"train('llm.csv', encoder='{MINI}', checked='checks.csv')",
        None,
    ),
    "score-table": ("score adult.csv", "score('adult.csv')", READ + SUSPECTS),
    "review-text": (
        f"review llm.csv --encoder {MINI} --checked checks.csv --next 25",
        f"review('llm.csv', encoder='{MINI}', checked='checks.csv', next=25)",
        None,
    ),
    "estimate": (
        "estimate labels.csv --checked label-checks.csv",
        "estimate('labels.csv', checked='label-checks.csv')",
        None,
    ),
    "predict-small-table": (
        "predict adult adult-1k.csv",
        "load('adult').decide('adult-1k.csv')",
        READ + PREDICT.format("adult-1k"),
    ),
    "predict-table": (
        "predict adult adult-325k.csv",
        "load('adult').decide('adult-325k.csv')",
        READ + PREDICT.format("adult-325k"),
    ),
    "predict-table-no-flag": (
        "predict adult adult-325k.csv --false-alarms 0",
        "load('adult').predict('adult-325k.csv')",
        READ + PREDICT.format("adult-325k"),
    ),
    "predict-text": (
        "predict banking banking-test.csv",
        "load('banking').decide('banking-test.csv')",
        ENCODE.format("banking-test"),
    ),
    "predict-photos": ("predict photos-run photos", "load('photos-run').decide('photos')", PHOTOS),
    "monitor": ("monitor adult adult-100k.csv", "monitor('adult', 'adult-100k.csv')", READ + DRIFT),
    "compare": (
        "compare adult-linear adult adult-test.csv",
        "compare('adult-linear', 'adult', 'adult-test.csv')",
        None,
    ),
    "audit": (f"audit visits.csv {' '.join(FLAGS)}", None, AUDIT),
    "export": ("export adult-linear --out m.onnx", "export('adult-linear', 'm.onnx')", None),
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
    tables = {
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
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    for file in sorted((data / "flowers").glob("*/*.jpg"))[::5]:
        (folder := Path("photos", file.parent.name)).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    fit = "import lightgbm; rows = read('adult.csv'); labels = rows.pop('label')\n"
    fit += "model = lightgbm.LGBMClassifier(n_estimators=200).fit(rows, labels)\n"
    fit += "model.booster_.save_model('trees.txt')"
    timed(["-c", READ + fit])


def timed(arguments: list[str]) -> tuple[float, float, str]:
    """Wall and CPU seconds, and what was printed."""
    for leftover in ("runs", "cache/folds", "compare", "estimate"):
        shutil.rmtree(leftover, ignore_errors=True)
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
    data, here = given.folder.resolve(), Path(__file__).resolve().parent
    given.work.mkdir(parents=True, exist_ok=True)
    os.chdir(given.work)
    os.environ["SUREFOOT_CACHE"] = str(Path("cache").resolve())
    os.environ["PYTHONPATH"] = os.pathsep.join([str(here), os.environ.get("PYTHONPATH", "")])
    if not Path("trees.txt").exists():
        write_inputs(data)
    print(f"{'seconds':24}{'command':>9}{'its CPU':>9}{'Python':>9}{'peer':>9}")
    for name in given.only:
        command, call, peer = CASES[name]
        for folder, flags in RUNS.items():
            if folder in command.split() and not Path(folder).exists():
                timed(["-m", "surefoot", "train", *flags.split(), "--out", folder])
        if "llm.csv" in command and not Path("llm-is-cached").exists():
            timed(["-m", "surefoot", *CASES["train-text"][0].split()])
            Path("llm-is-cached").touch()
        figures = [*timed(["-m", "surefoot", *command.split()])[:2], np.nan, np.nan]
        if call:
            figures[2] = float(timed(["-c", CALL.format(name=call.split("(")[0], call=call)])[2])
        if peer:
            figures[3] = timed(["-c", peer])[0]
        print(f"{name:24}" + "".join(f"{own:9.1f}" for own in figures), flush=True)


if __name__ == "__main__":
    main()

"""The ECE after checking 300 labels, for a study's runs on a label file.

python benchmarks/checked_labels.py STUDY_FOLDER DATA

The data's own labels stand in for the person who fills in each run's check.csv.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.recipe.resolve import request

study, part = Path(sys.argv[1]), read_corpus(sys.argv[2], request(None, {}).resolve()).train
truth = dict(zip(part.ids.tolist(), part.labels.tolist(), strict=True))
for planned in json.loads((study / "study.json").read_text())["runs"]:
    run = study / "runs" / planned["key"]
    if not (run / "result.json").is_file():
        continue
    before = json.loads((run / "result.json").read_text())
    if before["recipe"] != "auto" or "label_file" not in before["options"]:
        continue
    with tempfile.TemporaryDirectory() as scratch:
        rows, checked = (
            pandas.read_csv(run / "check.csv", dtype=str),
            Path(scratch, "checked.csv"),
        )
        rows.assign(true_label=rows["id"].map(truth)).to_csv(checked, index=False)
        after = surefoot.recalibrate(run, checked, out=Path(scratch, "run"))
    print(
        f"seed {before['options']['seed']}: ECE {before['test']['recalibrated']['ece']:.4f}, "
        f"then {after.test.recalibrated.ece:.4f}; wrong labels estimated at "
        f"{before['noise']['wrong']:.1%}, checked {after.noise['checked']['wrong']:.1%}"
    )

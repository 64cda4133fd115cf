"""Carries a long study's finished runs from one machine to the next.

    python benchmarks/findings/record.py OUT_FOLDER [DATA]

This records the finished runs of the studies in OUT_FOLDER, even while they train. A run's record,
records/STUDY/KEY.json.gz, has its figures, and neither its model nor its predictions. Written back
into an empty folder, that is enough for the study to skip the run and to report on it. DATA is the
path that the studies were given, which their folders do not keep.
"""

import gzip
import json
import sys
from pathlib import Path

from wrong_in_pools import WRONG_IN_POOLS, measure

from surefoot.files.atomic import write_bytes, write_json, write_json_lines
from surefoot.runs.layout import HISTORY, RESULT

RECORDS = Path(__file__).parent / "records"


def restore(study: Path, records: Path) -> None:
    # Without this folder a study refuses to start among other files.
    (study / ".locks").mkdir(parents=True, exist_ok=True)
    for record in (records / study.name).glob("*.json.gz"):
        run = json.loads(gzip.decompress(record.read_bytes()))
        folder = study / "runs" / run["result"]["key"]
        if not (folder / RESULT).exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_json_lines(folder / HISTORY, run["history"])
            if run["wrong_in_pools"]:
                write_json(folder / WRONG_IN_POOLS, run["wrong_in_pools"])
            write_json(folder / RESULT, run["result"])


def keep(study: Path, records: Path, data: str | None = None) -> None:
    measure(study, data)
    runs = {file.parent.name: _read_run(file.parent) for file in study.glob(f"runs/*/{RESULT}")}
    have_taught = {run["result"]["options"].get("teacher") for run in runs.values()}
    for key, run in runs.items():
        # A record lacks a teacher's scores, so no student could be trained from it.
        if key in have_taught or not run["result"]["options"].get("record_scores"):
            (records / study.name).mkdir(parents=True, exist_ok=True)
            packed = gzip.compress(json.dumps(run).encode(), mtime=0)
            write_bytes(records / study.name / f"{key}.json.gz", packed)


def _read_run(folder: Path) -> dict:
    def parse(text: str):
        return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.6g}"))

    result = parse((folder / RESULT).read_text())
    # Paths mean nothing on another machine. A teacher's folder is named by its key.
    result["data"]["source"] = None
    for name in ("teacher", "label_file"):
        if result["options"].get(name):
            result["options"][name] = Path(result["options"][name]).name
    pools = folder / WRONG_IN_POOLS
    return {
        "result": result,
        "history": [parse(line) for line in (folder / HISTORY).read_text().splitlines()],
        "wrong_in_pools": parse(pools.read_text()) if pools.exists() else None,
    }


if __name__ == "__main__":
    for plan in Path(sys.argv[1]).glob("*/study.json"):
        keep(plan.parent, RECORDS, *sys.argv[2:])

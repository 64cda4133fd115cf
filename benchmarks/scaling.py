"""CPU time and peak memory of each command, at a usual size and at ten times it.

    python benchmarks/scaling.py [--kind table|text] [--rows 5000] [FLAGS FOR train AND score ...]

The data is generated. Each command is a process of its own with an empty cache, so its start-up
counts. Text is read by its terms alone, since features.py times pretrained models.
"""

import argparse
import tempfile
from pathlib import Path

from large_inputs import measured, table, texts


def commands(folder, kind, rows, flags):
    data, new, run, checks = (folder / n for n in ("data.csv", "new.csv", "run", "checks.csv"))
    known, fresh = (
        table(rows, seed) if kind == "table" else texts(rows, 10, seed) for seed in (1, 2)
    )
    known.to_csv(data, index=False)
    fresh.drop(columns="label").to_csv(new, index=False)
    answers = known.sample(200, random_state=0)[["label"]].assign(drawn="random")
    answers.to_csv(checks, index_label="id")
    plain = ["--encoder", "none"] * (kind == "text")
    yield "train", data, "--out", run, *plain, *flags
    yield "score", data, "--out", folder / "suspects.csv", *plain, *flags
    yield "review", data, "--checked", checks, "--next", 100, "--out", folder / "next.csv", *plain
    yield "predict", run, new, "--out", folder / "predictions.csv"
    yield "monitor", run, new, "--out", folder / "monitor"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kind", choices=("table", "text"), default="table")
    parser.add_argument("--rows", type=int, default=5000)
    given, flags = parser.parse_known_args()
    print(f"{given.kind:10}{given.rows:>15,} rows{10 * given.rows:>15,} rows{'growth':>18}")
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as large:
        for one, ten in zip(
            commands(Path(usual), given.kind, given.rows, flags),
            commands(Path(large), given.kind, 10 * given.rows, flags),
            strict=True,
        ):
            (seconds, memory), (longer, more) = measured(*one), measured(*ten)
            print(
                f"{one[0]:10}{seconds:9.1f} s{memory:6.2f} GB{longer:9.1f} s{more:6.2f} GB"
                f"{longer / seconds:10.1f}×{more / memory:6.1f}×",
                flush=True,
            )


if __name__ == "__main__":
    main()

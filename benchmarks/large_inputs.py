"""Peak memory and CPU time on inputs that are large in one way each.

python benchmarks/large_inputs.py [CASE ...] [--rows 5000000] [--folder DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image


def measured(*arguments):
    """The CPU seconds and peak GB of one command, with a cache of its own."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", "surefoot", *map(str, arguments)],
            env=os.environ | {"SUREFOOT_CACHE": cache},
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        _, status, used = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"surefoot {arguments[0]} failed:\n{errors.read().decode()[-2000:]}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9


def texts(rows, classes, seed=0):
    """Twelve words, of which two tell the class."""
    random = np.random.default_rng(seed)
    words = ["".join(w) for w in np.random.default_rng(0).choice([*"aeinorstl"], (12_000, 7))]
    labels = random.permutation(rows) % classes
    chosen = np.minimum(random.zipf(1.3, (rows, 12)), 1999)
    chosen[:, :2] = np.where(random.random((rows, 2)) < 0.7, 2000 + 2 * labels[:, None] + [0, 1], 0)
    return pd.DataFrame(
        {"text": [" ".join(words[i] for i in row) for row in chosen], "label": labels}
    )


def table(rows, seed=0):
    """24 numbers, 5 categories and one of 3 labels."""
    random = np.random.default_rng(seed)
    numbers, levels = random.normal(size=(rows, 24)).round(3), random.integers(12, size=(rows, 5))
    scores = 2 * numbers[:, :3] + (levels[:, :3] < 4) * numbers[:, 3:6]
    names = np.array([f"kind {letter}" for letter in "abcdefghijkl"], object)
    return pd.DataFrame(
        {f"x{i}": column for i, column in enumerate(numbers.T)}
        | {f"c{i}": names[column] for i, column in enumerate(levels.T)}
        | {"label": (scores + random.gumbel(size=(rows, 3))).argmax(axis=1)}
    )


def write_table(path, rows, seed=0):
    import pyarrow
    from pyarrow import csv

    with path.open("wb") as stream:
        for start in range(0, rows, 100_000):
            some = pyarrow.table(table(min(100_000, rows - start), (seed, start)))
            csv.write_csv(
                some, stream, csv.WriteOptions(include_header=not start, quoting_style="none")
            )


def long_cell(folder, _):
    frame = texts(20_000, 4).assign(kind=lambda f: f.index % 7, note="a")
    frame.loc[5, ["text", "note"]] = " ".join(frame.text[:334])
    frame.loc[6] = frame.loc[7]
    frame.to_csv(folder / "long.csv", index=False)
    yield "20,000 rows, a cell of 4,000 words", ("train", folder / "long.csv", "--plan")


def many_classes(folder, _):
    texts(20_000, 5000).to_csv(folder / "classes.csv", index=False)
    for recipe in ("standard", "auto"):
        flags = ("--recipe", recipe, "--out", folder / recipe)
        yield f"5,000 classes, {recipe}", ("train", folder / "classes.csv", *flags)


def large_images(folder, _):
    for count, size in ((16, (4000, 3000)), (4, (12_000, 12_000))):
        for index in range(count):
            path = folder / f"{count}-images" / "ab"[index % 2] / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                Image.new("RGB", size, (index, 9, 99)).save(path, compress_level=1)
        flags = ("--model", "small", "--val-fraction", 0.5, "--plan")
        yield f"{count} PNGs of {size[0]:,} × {size[1]:,}", ("train", path.parents[1], *flags)


def long_table(folder, rows):
    if not (path := folder / f"{rows}-rows.csv").exists():
        write_table(path, rows)
    yield f"{rows:,} rows × 30 columns", ("train", path, "--out", folder / "table")


CASES = {case.__name__: case for case in (long_cell, many_classes, large_images, long_table)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--folder", type=Path, help="keeps the inputs and the runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in given.cases or CASES:
            for title, command in CASES[name](folder, given.rows):
                print("{:40}{:8.1f} s of CPU{:7.2f} GB".format(title, *measured(*command)))


if __name__ == "__main__":
    main()

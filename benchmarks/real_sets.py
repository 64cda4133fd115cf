"""The ten sets of real wrong labels, a person who answers from truth.csv, and a log of results."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import surefoot

SETS = (
    *("noisy/" + name for name in ("trec", "music", "hausa", "sentiment", "news")),
    *("machine/" + n for n in ("banking_llm", "politeness", "media_bias", "chemprot", "defects")),
)
BATCH = 25


def _read(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, dtype={"label": str, "text": str})
    return frame.rename(columns={"category": "label"})


class RealSet:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.train_file, self.votes_file = folder / "train.csv", folder / "votes.csv"

    @cached_property
    def train(self) -> pd.DataFrame:
        frame = _read(self.train_file)
        return frame.set_index("id") if "id" in frame else frame.rename_axis("id")

    @cached_property
    def test(self) -> pd.DataFrame:
        rows = _read(self.folder / "test.csv")
        if self.name == "trec":  # each test question starts with its fine-grained label
            rows["text"] = rows.text.str.split(n=1).str[1]
        return rows

    @cached_property
    def truth(self) -> pd.Series:
        """A set without truth.csv has right labels."""
        if not (self.folder / "truth.csv").exists():
            return self.train.label
        known = pd.read_csv(self.folder / "truth.csv", index_col="id", dtype={"label": str})
        return known.label[self.train.index]

    @cached_property
    def votes(self) -> pd.DataFrame:
        return pd.read_csv(self.votes_file, dtype={"label": str, "annotator": str})

    @property
    def has_sources(self) -> bool:
        return self.votes_file.exists()

    @property
    def rare_class(self) -> str:
        return self.truth.value_counts().index[1]

    @property
    def with_rare_class(self) -> pd.DataFrame:
        """The training rows, with that class thinned to 2% of them."""
        is_rare = self.truth == self.rare_class
        return self.train[~is_rare | (is_rare.cumsum() <= (~is_rare).sum() / 49)]

    def share_right(self, labels: pd.Series) -> float:
        return float((labels.astype(str) == self.truth[labels.index]).mean())


def checked(real: RealSet, data, path: Path, count: int, slips: float = 0.0, **options) -> Path:
    """The first `count` answers to `review`, in batches. A slip names any other class."""
    done = pd.read_csv(path, dtype={"label": str}) if path.exists() else pd.DataFrame()
    classes = np.unique(real.truth)
    while len(done) < count:
        size = min(count - len(done), BATCH if len(done) < 300 else 4 * BATCH)
        rows = surefoot.review(data, checked=path, next=size, **options)
        random = np.random.default_rng([options["seed"], len(done)])
        codes = np.searchsorted(classes, real.truth[rows.id.astype(int)])
        codes += (random.random(len(rows)) < slips) * random.integers(1, len(classes), len(rows))
        rows = rows.filter(["id", "drawn", "chance"]).assign(label=classes[codes % len(classes)])
        (done := pd.concat([done, rows])).to_csv(path, index=False)
    done[:count].to_csv(first := path.with_stem(f"{path.stem}-{count}"), index=False)
    return first


class Log:
    """A line a result, so that the same command resumes."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / "results.jsonl").touch()
        self.path = path

    @property
    def results(self) -> list[dict]:
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def once(self, measure: Callable[[], dict], **key) -> None:
        if not any(key.items() <= result.items() for result in self.results):
            print(line := json.dumps(key | measure()), flush=True)
            with self.path.open("a") as stream:
                stream.write(line + "\n")

    def print(self, *figures: str) -> None:
        table = pd.DataFrame(self.results)
        for figure in (figure for figure in figures if figure in table):
            means = 100 * table.pivot_table(figure, "set", "arm")
            means.loc["mean"] = means.mean(skipna=False)
            print(f"\n{figure}, %\n{means.round(1).to_string()}")
        print(f"\nseeds\n{table.pivot_table('seed', 'set', 'arm', 'count').to_string()}")

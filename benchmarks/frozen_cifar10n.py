"""CIFAR-10N's "worse" labels on frozen DINOv2 features, without checks and with 300.

    python benchmarks/frozen_cifar10n.py CIFAR10 LABELS.csv FEATURES_FOLDER [--rows 50000]

The features take an hour or two on a CPU. They are kept in the folder, 500 images a file. With
fewer `--rows`, the test set shrinks alike.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained
from surefoot.recipe.options import Options

BLOCK, SIDE = 500, 168


def features(part, rows: int, folder: Path, split: str) -> np.ndarray:
    paths = {start: folder / f"{split}-{start:05}.npy" for start in range(0, rows, BLOCK)}
    if missing := [start for start, path in paths.items() if not path.exists()]:
        encoder = Pretrained.for_training(pin("facebook/dinov2-small"), True, (), SIDE, None)
        folder.mkdir(parents=True, exist_ok=True)
        for start in missing:
            blocks = part.raw.take(np.arange(start, start + BLOCK)).blocks(encoder.block)
            np.save(paths[start], np.concatenate([encoder.encode(block) for block in blocks]))
    return np.concatenate([np.load(path) for path in paths.values()])[:rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar")
    parser.add_argument("labels", type=Path)
    parser.add_argument("features", type=Path)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="linear")
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    corpus, rows = read_corpus(given.cifar, Options()), given.rows
    true, labels = corpus.train.labels[:rows], pd.read_csv(given.labels).label.to_numpy(str)[:rows]
    data = features(corpus.train, rows, given.features, "train"), labels
    test = features(corpus.test, rows // 5, given.features, "test"), corpus.test.labels[: rows // 5]
    options = {"model": given.model, "seed": given.seed, "progress": False}
    with tempfile.TemporaryDirectory() as scratch:

        def report(name: str, flags: bool = True, **more) -> None:
            run = surefoot.train(data, test=test, out=Path(scratch, name), **options, **more)
            audit = run.test.recalibrated
            line = f"{name}: accuracy {audit.accuracy:.1%}, ECE {audit.ece:.3f}, "
            line += f"wrong {run.noise['wrong']:.1%} of a true {(labels != true).mean():.1%}"
            if flags:
                suspect = surefoot.score(data, **options, **more).suspect
                line += f", F1 {f1_score(labels != true, suspect):.3f}"
            print(line, flush=True)

        report("no relabelling", flags=False, relabel=False)
        report("no checks")
        checks, done = Path(scratch, "checks.csv"), []
        for _ in range(3):
            batch = surefoot.review(data, checked=checks, next=100, **options)
            done.append(batch.assign(label=true[batch.id.astype(int)]))
            pd.concat(done).to_csv(checks, index=False)
        report("300 checks", checked=checks)


if __name__ == "__main__":
    main()

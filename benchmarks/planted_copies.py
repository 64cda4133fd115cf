"""How many planted copies the review page's Copies finds among photos, and what else it lists.

python benchmarks/planted_copies.py FOLDER [SEEDS]

The rival is the difference hash of 64 bits, compared between all pairs.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from surefoot.data.options import ReadingOptions
from surefoot.data.readers.sources import read_corpus
from surefoot.runs.inspecting import copy_groups

PLANTED = 25
CHANGES = [(None, None), (1, 30), (0.5, 90), (1.5, 90), (0.6, 40)]
"""A scale and a JPEG quality. The first is the same file."""


def plant(folder, random):
    files, pairs = sorted(folder.glob("*/*.jpg")), set()
    for number, index in enumerate(random.choice(len(files), PLANTED, replace=False)):
        (scale, quality), original = CHANGES[number % len(CHANGES)], files[index]
        copy = files[random.integers(len(files))].with_name(f"planted-{number}.jpg")
        if scale is None:
            shutil.copy(original, copy)
        else:
            image = Image.open(original)
            image.resize([round(side * scale) for side in image.size]).save(copy, quality=quality)
        pairs.add(frozenset([original.name, copy.name]))
    return pairs


def proposed(folder):
    corpus = read_corpus(folder, ReadingOptions())
    files, groups = corpus.train.files, copy_groups(corpus)
    small = np.array([Image.open(file).convert("L").resize((9, 8)) for file in files])
    bits = (small[:, :, 1:] > small[:, :, :-1]).reshape(len(files), -1)
    differing = (bits[:, None] != bits).sum(axis=2)
    near = {
        "Surefoot": (groups[:, None] == groups) & (groups > 0),
        **{f"hash within {most} bits": differing <= most for most in (4, 10)},
    }
    return {
        name: {
            frozenset(Path(f).name for f in files[pair])
            for pair in np.argwhere(np.triu(is_near, 1))
        }
        for name, is_near in near.items()
    }


source = Path(sys.argv[1])
before = proposed(source)
for name, pairs in before.items():
    print(f"{name}, before planting: {len(pairs)} pairs")
for seed in range(int(sys.argv[2]) if sys.argv[2:] else 3):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(source, Path(scratch, "photos"), copy_function=shutil.copyfile)
        for inner in folder.iterdir():
            inner.chmod(0o700)
        folder.chmod(0o700)
        planted = plant(folder, np.random.default_rng(seed))
        for name, pairs in proposed(folder).items():
            new = pairs - planted - before[name]
            print(
                f"seed {seed}, {name}: {len(pairs & planted)} of {PLANTED}, {len(new)} new others"
            )

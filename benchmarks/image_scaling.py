"""Time and peak resident memory of a run on a folder of JPEGs, and on ten times as many.

    python benchmarks/image_scaling.py [--images 2000]

Each run is one epoch of `small` in a new process with an empty cache, so it decodes every file. The
clock starts once the libraries are imported.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 4


def write_photos(folder, count):
    random = np.random.default_rng(0)
    for index in range(count):
        file = folder / str(index % CLASSES) / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        patches = random.integers(160, size=(4, 4, 3)) + 30 * (index % CLASSES)
        size = random.integers(110, 200, 2).tolist()
        Image.fromarray(patches.astype(np.uint8)).resize(size).save(file)


def measure(scratch):
    os.environ["SUREFOOT_CACHE"] = str(scratch / "cache")
    train = import_module("surefoot").train
    wall, cpu = time.perf_counter(), time.process_time()
    given = {"recipe": "standard", "model": "small", "epochs": 1}
    train(scratch / "photos", out=scratch / "run", progress=False, **given)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - wall, time.process_time() - cpu, megabytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=2000)
    fewer, figures = parser.parse_args().images, []
    for count in (fewer, 10 * fewer):
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawn) as process:
            write_photos(Path(scratch, "photos"), count)
            figures.append(process.submit(measure, Path(scratch)).result())
        print("{:,} images: {:.1f} s ({:.1f} s of CPU), {:.0f} MB".format(count, *figures[-1]))
    print("Ratios: time {:.1f} (CPU {:.1f}), memory {:.2f}".format(*np.divide(*figures[::-1])))

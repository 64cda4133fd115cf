"""`auto` against `standard` on other kinds of data, with clean labels and with 40% noise.

python benchmarks/auto_no_harm.py ADULT_FOLDER BANKING77_FOLDER FASHION_MNIST [--out DIR]
"""

import argparse

import surefoot

parser = argparse.ArgumentParser(description=__doc__)
for name in ("adult", "banking77", "fashion"):
    parser.add_argument(name)
parser.add_argument("--out", default="runs/auto-no-harm")
parser.add_argument("--fashion-size", type=int, default=6000, help="training images")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--workers", type=int)
given = parser.parse_args()

sources = [
    {"data": "digits"},
    {"data": given.adult, "label_column": "income"},
    {"data": given.banking77, "label_column": "category"},
    {"data": given.fashion, "train_size": given.fashion_size},
]
labels = [{"label_noise": 0}, {"label_noise": 0.4, "noisy_validation": True}]
spec = {
    "title": "Does auto do harm elsewhere?",
    # Naming any option of a network keeps auto from taking the blend.
    "arms": {"standard": {}, "auto": {"denoise": True}},
    "grid": {"source": sources, "labels": labels},
}
study = surefoot.study(spec, out=given.out, seeds=given.seeds, workers=given.workers)
for name, arm in study.arms.items():
    print(name)
    for metric in ("accuracy", "recalibrated_ece"):
        verdicts = [figures[metric]["verdict"] for figures in arm["comparisons"].values()]
        print(f"  {metric} {arm['test'][metric]['mean']:.4f}", *verdicts)

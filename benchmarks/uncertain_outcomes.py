"""Test NLL of `auto` less that of `standard`, on uncertain outcomes with no wrong label.

python benchmarks/uncertain_outcomes.py CREDIT_FOLDER [--model mlp] [--draws 100] [--seeds 20]
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.special import softmax

import surefoot


def outcomes(seed: int) -> dict:
    """Two to five outcomes, from barely to fairly predictable. Some binary ones level off."""
    random = np.random.default_rng(seed)
    classes, spread = (2, 2, 3, 5)[seed % 4], random.uniform(0.5, 2.5)
    x = random.normal(size=(4000, 8))
    probs = softmax(spread * x @ random.normal(size=(8, classes)) / 8**0.5, axis=1)
    if seed % 4 == 0:
        probs = 0.15 + 0.7 * softmax(3 * np.log(probs), axis=1)
    y = (probs.cumsum(axis=1) < random.random((len(x), 1))).sum(axis=1)
    return {"data": (x[:2000], y[:2000]), "test": (x[2000:], y[2000:])}


def compare(name: str, trials: list[dict], options: dict) -> None:
    gaps, sharpened = [], 0
    for trial in trials:
        with tempfile.TemporaryDirectory() as scratch:
            auto, standard = (
                surefoot.train(**trial, **options, recipe=recipe, out=Path(scratch, recipe))
                for recipe in ("auto", "standard")
            )
        gaps.append(auto.test.recalibrated.nll - standard.test.recalibrated.nll)
        sharpened += auto.noise["probabilities"] == "true-class"
    print(
        f"{name}: {len(gaps)} runs, {sharpened} sharpened; NLL gap mean {np.mean(gaps):+.4f}, "
        f"worst {max(gaps):+.4f}, above 0.03 in {np.count_nonzero(np.array(gaps) > 0.03)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("credit", type=Path)
    parser.add_argument("--model", help="for both recipes; default: each one's own")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    options = {"progress": False} | ({"model": given.model} if given.model else {})
    credit = [{"data": given.credit, "seed": seed} for seed in range(given.seeds)]
    drawn = [outcomes(seed) for seed in range(given.draws)]
    with mock.patch("surefoot.runs.training.write_run_report"):  # drawing would take most time
        for name, trials in (("credit", credit), ("simulated", drawn)):
            if trials:
                compare(name, trials, options)


if __name__ == "__main__":
    main()

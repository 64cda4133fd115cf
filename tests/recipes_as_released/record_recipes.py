"""Each recipe's run key, pools and logits at a fixed seed, through the public functions alone.

With the source of commit 180a4f5 on PYTHONPATH, running this file writes recorded.npz.
"""

import contextlib
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

import surefoot

RECORDED = Path(__file__).parent.resolve() / "recorded.npz"
NOISY = {"label_noise": 0.4, "noisy_validation": True, "val_fraction": 0.4}
RUNS = {
    "auto": {"recipe": "auto", "keep": 0.5, **NOISY},
    "standard": {"recipe": "standard", "mixup": 0.2, "label_smoothing": 0.1, "focal": 1},
    "curriculum": {"recipe": "curriculum", "cscore_folds": 2},
    "anti-curriculum": {"recipe": "anti-curriculum", "cscore_folds": 2},
    "random-curriculum": {"recipe": "random-curriculum"},
    "max-entropy": {"recipe": "max-entropy", "warmup": 1},
    "fresh-scores": {"recipe": "max-entropy", "warmup": 1, "refresh": "fresh", "stratify": True},
    "random-subset": {"recipe": "random-subset", "warmup": 1},
}
SAMPLERS = {
    "auto": {"recipe": "auto", "keep": 0.5},
    "curriculum": {"recipe": "curriculum", "score": np.cos(np.arange(600))},
    "max-entropy": {"recipe": "max-entropy", "warmup": 1},
    "random-subset": {"recipe": "random-subset", "warmup": 1},
}


def data(count):
    """Column 0 is the row number, by which a batch tells its samples."""
    labels = np.arange(count) % 3
    features = 3 * np.eye(3)[labels] + np.random.default_rng(5).normal(size=(count, 3))
    return np.column_stack([np.arange(count), features]).astype(np.float32), labels


def of_run(name):
    seen = []

    def note_rows(module, inputs):
        if type(module).__name__ == "Network" and module.training:
            seen.extend(inputs[0][:, 0].round().tolist())

    options = {"epochs": 3, "batch_size": 50, "seed": 3, "precision": "fp32", **RUNS[name]}
    with torch.nn.modules.module.register_module_forward_pre_hook(note_rows):
        run = surefoot.train(data(900), out=name, progress=False, device="cpu", **options)
    logits = np.load(run.out / "validation.npz")["logits"]
    return {"key": np.array(run.key), "rows": np.array(seen, np.int16), "logits": logits}


def of_sampler(name):
    features, labels = data(600)
    random = np.random.default_rng(1)
    labels = np.where(random.random(600) < 0.4, random.integers(3, size=600), labels)
    sampler = surefoot.Sampler(labels, epochs=3, batch_size=50, seed=3, **SAMPLERS[name])
    rows, weights = [], []
    for index in sampler.rounds():
        logits = features[:, 1:] * (1 + index / 2)
        for batch in sampler:
            rows += batch
            weights += sampler.weights(batch).tolist()
            sampler.observe(batch, logits[batch])
        if sampler.noise is not None:
            sampler.estimate_noise(labels, logits)
    return {"rows": np.array(rows, np.int16), "weights": np.array(weights, np.float32)}


if __name__ == "__main__":
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        found = {f"run {name}": of_run(name) for name in RUNS}
    found |= {f"sampler {name}": of_sampler(name) for name in SAMPLERS}
    arrays = {f"{name} {key}": array for name in found for key, array in found[name].items()}
    np.savez_compressed(RECORDED, **arrays)

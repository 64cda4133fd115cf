"""Your own pacing, score and model, with no fork:

surefoot train digits --recipe max-entropy --keep 0.5 \
    --pacing examples/own_methods.py:shrinking \
    --score examples/own_methods.py:error \
    --model examples/own_methods.py:two_layers
"""

import math

import numpy as np
from scipy.special import softmax
from torch import nn


def shrinking(progress, keep):
    """From all data down to `keep`. Naming `keep` here is what lets --keep take effect."""
    return 1 - (1 - keep) * progress


def error(logits, labels):
    """The distance from the probabilities to the one-hot label. Higher is harder."""
    probs = softmax(logits, axis=1)
    probs[np.arange(len(labels)), labels] -= 1
    return np.linalg.norm(probs, axis=1)


def two_layers(shape, classes):
    """`shape` is (channels, height, width) for images, and (features,) otherwise."""
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), 128), nn.GELU(), nn.Linear(128, classes)
    )

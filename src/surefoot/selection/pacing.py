"""Pacings: pure functions from the share of the budget spent to the share of the data in use.

A pacing takes `progress` in [0, 1), and by name whichever of `reach`, `start` and `keep` it needs.
Below, b is `start` and u is progress / reach. A result above 1 means all data.

>>> round(linear(0.4, reach=0.8, start=0.2), 6)
0.6
"""

import functools
import math
from collections.abc import Callable

from surefoot.errors import InputError
from surefoot.options.plugins import Plugin
from surefoot.selection.options import SelectionOptions, pacing_settings


def linear(progress: float, *, reach: float, start: float) -> float:
    """b + (1−b)·u"""
    return start + (1 - start) * progress / reach


def quad(progress: float, *, reach: float, start: float) -> float:
    """b + (1−b)·u²"""
    return start + (1 - start) * min(progress / reach, 1) ** 2


def root(progress: float, *, reach: float, start: float) -> float:
    """b + (1−b)·√u"""
    return start + (1 - start) * math.sqrt(progress / reach)


def step(progress: float, *, reach: float, start: float) -> float:
    """b + floor(u)"""
    return start + math.floor(min(progress / reach, 1) + 1e-12)


def exp(progress: float, *, reach: float, start: float) -> float:
    """b + (1−b)·(e^(10u) − 1)/(e^10 − 1)"""
    return start + (1 - start) * math.expm1(10 * min(progress / reach, 1)) / math.expm1(10)


def log(progress: float, *, reach: float, start: float) -> float:
    """b + (1−b)·(1 + 0.1·ln(u + e^−10))"""
    return start + (1 - start) * (1 + 0.1 * math.log(progress / reach + math.exp(-10)))


def constant(progress: float, *, keep: float) -> float:
    """keep"""
    return keep


BUILT_IN: dict[str, Callable[..., float]] = {
    "linear": linear,
    "quad": quad,
    "root": root,
    "step": step,
    "exp": exp,
    "log": log,
    "constant": constant,
    "trusted": constant,  # of the labels that are estimated to be right
}


def pacing_function(options: SelectionOptions) -> Callable[[float], float]:
    """The run's pacing, with its settings bound."""
    pacing = options.pacing
    settings = {name: getattr(options, name) for name in pacing_settings(pacing)}
    if isinstance(pacing, Plugin):
        return functools.partial(_checked_share, pacing, settings)
    return functools.partial(BUILT_IN[pacing], **settings)


def _checked_share(pacing: Plugin, settings: dict[str, float], progress: float) -> float:
    contract = "A pacing takes the progress, from 0 to 1, and returns a share of the data."
    try:
        share = float(pacing.function(progress, **settings))
    except Exception as error:
        raise InputError(
            f"The pacing {pacing.name} fails at progress {progress:g}: {error!r}. {contract}"
        ) from error
    if not share >= 0:
        raise InputError(
            f"The pacing {pacing.name} returns {share} at progress {progress:g}. {contract}"
        )
    return share

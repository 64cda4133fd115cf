"""L-BFGS in float32, with a preconditioner.

SciPy's has neither, and on the millions of weights of a text model its own bookkeeping takes
longer than the loss.
"""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import saxpy

from surefoot.arrays import Floats

_MEMORY = 6
_MOST_STEPS = 300


def minimize(
    loss: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    precondition: Callable[[Floats], Floats],
    tolerance: float,
) -> tuple[Floats, int]:
    """The minimum of a convex `loss`, which also gives its gradient; and how often it was called.

    `precondition` multiplies by a guess of the inverse Hessian. The search ends when three steps
    together gain less than the share `tolerance` of the loss.
    """
    point, (value, gradient), calls = start, loss(start), 1
    pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    values = deque([np.inf], maxlen=3)
    for _ in range(_MOST_STEPS):
        if values[0] - value < tolerance * value:
            break
        values.append(value)
        step = _newton_step(gradient, pairs, precondition)
        slope = float(np.vdot(gradient, step))
        for _ in range(20):
            (new_value, new_gradient), calls = loss(new_point := point + step), calls + 1
            if new_value <= value + 1e-4 * slope:
                break
            step, slope = step * 0.25, slope * 0.25
        else:
            break  # rounding hides any further gain
        change = new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            pairs.append((step, change, curvature))
        point, value, gradient = new_point, new_value, new_gradient
    return point, calls


def _newton_step(
    gradient: Floats,
    pairs: deque[tuple[Floats, Floats, float]],
    precondition: Callable[[Floats], Floats],
) -> Floats:
    """The two-loop recursion of Nocedal and Wright."""
    step, shares = -gradient, []
    for moved, change, curvature in reversed(pairs):
        shares.append(float(np.vdot(moved, step)) / curvature)
        saxpy(change.ravel(), step.ravel(), a=-shares[-1])
    step = np.ascontiguousarray(precondition(step), np.float32)
    if pairs:
        _, change, curvature = pairs[-1]
        step *= curvature / float(np.vdot(change, precondition(change)))
    for (moved, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        saxpy(moved.ravel(), step.ravel(), a=share - float(np.vdot(change, step)) / curvature)
    return step

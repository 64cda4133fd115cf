"""Array types, and the way in for whatever holds a user's numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surefoot.errors import InputError

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]


def as_array(values: Any, name: str) -> Array:
    """A list, pandas object or torch tensor (any float type, any device) as a NumPy array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
        return np.asarray(values.numpy())
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(row, name) for row in values]
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The {name} do not form one array. Give rows of equal length ({error})."
        ) from error

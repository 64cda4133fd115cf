"""A checkpoint's groups of arrays, which its file holds under names like `group/name`."""

from collections import defaultdict
from collections.abc import Mapping

from surefoot.arrays import Array

IF_DAMAGED = "Delete that file to train this run from the start."


def joined(groups: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
    return {f"{group}/{name}": own for group in groups for name, own in groups[group].items()}


def grouped(arrays: Mapping[str, Array]) -> dict[str, dict[str, Array]]:
    groups: dict[str, dict[str, Array]] = defaultdict(dict)
    for key, array in arrays.items():
        group, name = key.split("/", 1)
        groups[group][name] = array
    return groups

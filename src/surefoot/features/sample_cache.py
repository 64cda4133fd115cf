"""A frozen model's features, kept by each sample's content, so that none is encoded twice.

A model has a folder in the cache, with a file for each block of samples that was ever encoded.
Files are only added, so any number of processes can share the folder.
"""

import hashlib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.raw import Raw, content
from surefoot.files.cache import cache_folder, digest
from surefoot.files.npz import write_npz

Compute = Callable[[Iterator[Raw]], Iterator[tuple[Floats, float]]]
"""From blocks of samples to each one's features, and the seconds that they took."""


@dataclass(frozen=True)
class SampleCache:
    model: str
    columns: tuple[str, ...]
    """Those of text; none for images."""
    block: int

    def features(
        self, raw: Raw, compute: Compute, on_block: Callable[[], None]
    ) -> tuple[Floats, float]:
        """The features, and the seconds that computing them took, now or earlier."""
        folder = cache_folder(f"features/{self.model}")
        hashes, lengths = self._hashes_and_lengths(raw)
        keys, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        features, seconds = np.empty((0, 0), np.float32), np.full(len(keys), np.nan)

        def keep(places: Integers, found: Floats, seconds_each: float) -> None:
            nonlocal features
            if not features.size:
                features = np.empty((len(keys), found.shape[1]), np.float32)
            features[places], seconds[places] = found, seconds_each

        for stored in _stored(folder, keys):
            keep(*stored)
        missing = np.flatnonzero(np.isnan(seconds))
        # Texts of like length go together, so that little work is spent on padding.
        missing = missing[np.lexsort((firsts[missing], lengths[firsts[missing]]))]
        blocks = [missing[s : s + self.block] for s in range(0, len(missing), self.block)]
        for _ in range(len(blocks), -(-len(raw) // self.block)):
            on_block()
        computed = compute(raw.take(firsts[block]) for block in blocks)
        for block, (found, took) in zip(blocks, computed, strict=True):
            each = took / len(block)
            path = folder / f"{digest(keys[block])}.npz"
            write_npz(path, keys=keys[block], features=found, seconds=np.array(each))
            keep(block, found, each)
            on_block()
        return features[inverse], float(seconds.sum())

    def share_missing(self, raw: Raw) -> float:
        keys = np.unique(self._hashes_and_lengths(raw)[0])
        stored = _stored(cache_folder(f"features/{self.model}"), keys)
        return 1 - len({place for places, *_ in stored for place in places.tolist()}) / len(keys)

    def _hashes_and_lengths(self, raw: Raw) -> tuple[Array, Integers]:
        """Only texts have a length."""
        hashes, lengths = [], []
        for block in raw.blocks(self.block):
            if self.columns:
                contents = (
                    text.encode(errors="surrogatepass") for text in block.texts(self.columns)
                )
            elif block.files is not None:
                contents = (content(file) for file in block.files)
            else:
                assert block.array is not None
                contents = (f"{x.dtype}{x.shape}".encode() + x.tobytes() for x in block.array)
            for own in contents:
                hashes.append(hashlib.sha256(own).digest()[:16])
                lengths.append(len(own) if self.columns else 0)
        return np.array(hashes, "S16"), np.array(lengths)


def _stored(folder: Path, keys: Array) -> Iterator[tuple[Integers, Floats, float]]:
    """From each file that has any of the sorted keys: their places, features and seconds each."""
    for path in sorted(folder.glob("*.npz")):
        # A damaged file fails its checksum, and its samples are encoded again.
        damage = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
        with suppress(*damage), path.open("rb") as stream, np.load(stream) as file:
            places = np.searchsorted(keys, own := file["keys"]).clip(max=len(keys) - 1)
            if (is_wanted := keys[places] == own).any():
                yield places[is_wanted], file["features"][is_wanted], float(file["seconds"])

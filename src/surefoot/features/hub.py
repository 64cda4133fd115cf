"""Finding a pretrained model's files, and pinning them so that a run always gets the same ones."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from surefoot.errors import InputError, shown
from surefoot.files.atomic import write_text
from surefoot.files.cache import DIGEST_LENGTH, cache_folder, digest, file_digest, stamp
from surefoot.files.downloads import cause_of, download, downloaded

_ELSEWHERE = ("onnx/*", "openvino/*", "coreml/*")


@dataclass(frozen=True)
class Pinned:
    name: str
    """On the hub, or a folder's absolute path."""
    version: str
    """The commit on the hub, or a digest of the folder's files."""
    steps: dict[str, Any] | None = field(default=None, compare=False)
    """See `own_steps`."""

    @functools.cached_property
    def folder(self) -> Path:
        if not Path(self.name).is_absolute():
            return _snapshot(self.name, self.version)
        if not Path(self.name).is_dir() or pin(self.name) != self:
            raise InputError(
                f"The run needs the pretrained model that was in {self.name}, which is gone or has "
                "changed. Give a copy of it as `model=hf:FOLDER`."
            )
        return Path(self.name)


def pin(name: str) -> Pinned:
    """What `name`, which may end in @revision, stands for today."""
    if Path(name).is_absolute():
        return Pinned(name, model_folder_digest(Path(name)))
    repository, _, revision = name.partition("@")
    return Pinned(repository, _snapshot(repository, revision or None).name)


@functools.cache
def _snapshot(repository: str, revision: str | None) -> Path:
    # A copy in the hub's cache decides the version, so that a study's runs all get the same.
    cached = downloaded(repository, revision, MODEL_FILES, _ELSEWHERE)
    if cached and _whole_mark(cached).exists():
        return cached
    try:
        folder = download(repository, cached.name if cached else revision, MODEL_FILES, _ELSEWHERE)
    except Exception as error:  # the hub's client raises many kinds, by transport and version
        if cached and any(cached.glob("*.safetensors")):
            return cached
        raise InputError(
            f"The pretrained model {repository} could not be fetched from Hugging Face. "
            f"{cause_of(error)} A folder goes in as `model=hf:FOLDER`. `model=small` for images "
            "and `model=bag` for text need no download."
        ) from error
    write_text(_whole_mark(folder), "")
    return folder


def is_whole(pinned: Pinned) -> bool:
    """Whether the model is known to have all its files here."""
    return Path(pinned.name).is_absolute() or _whole_mark(pinned.folder).exists()


def _whole_mark(snapshot: Path) -> Path:
    files = sorted(str(file) for file in snapshot.rglob("*"))
    return cache_folder("listed-snapshots") / digest(files)


def check_weights(pinned: Pinned) -> None:
    if not any(pinned.folder.glob("*.safetensors")):
        raise InputError(
            f"{shown(Path(pinned.name))} has no weights in safetensors, and other formats can run "
            "code. Choose another model, or save it with save_pretrained."
        )


# What is read of a pretrained model: neither code nor pickles.
MODEL_FILES = ("*.json", "*.safetensors", "*.txt", "*.model")


POOLING = "1_Pooling/config.json"


def model_folder_digest(folder: Path) -> str:
    """Weights take seconds to hash, so the cache remembers the answer until a file changes."""
    files = sorted(file for pattern in (*MODEL_FILES, POOLING) for file in folder.glob(pattern))
    known = cache_folder("model-folders") / digest([[file.name, *stamp(file)] for file in files])
    with suppress(FileNotFoundError):
        if re.fullmatch(
            f"[0-9a-f]{{{DIGEST_LENGTH}}}", content := known.read_text("ascii", "replace")
        ):
            return content
    content = digest([[file.name, file_digest(file)] for file in files])
    write_text(known, content)
    return content

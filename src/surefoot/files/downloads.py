"""Files from Hugging Face's hub, through its own client and cache."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from surefoot.errors import is_of_machine

_MOST_SECONDS = 30
_LARGE_FILES = (".safetensors", ".parquet")


def download(
    repository: str,
    revision: str | None,
    wanted: Sequence[str],
    unwanted: Sequence[str] = (),
    kind: str = "model",
) -> Path:
    """The folder with every file that fits the patterns.

    The client's `snapshot_download` waits for ever on a hub that stalls. These calls do not.
    """
    from huggingface_hub import constants, hf_hub_download, repo_info
    from huggingface_hub.utils import filter_repo_objects  # type: ignore[attr-defined]
    from huggingface_hub.utils.tqdm import disable_progress_bars

    seconds = min(constants.HF_HUB_ETAG_TIMEOUT, _MOST_SECONDS)
    about: Any = repo_info(repository, revision=revision, repo_type=kind, timeout=seconds)
    names = (file.rfilename for file in about.siblings or ())
    for name in filter_repo_objects(names, allow_patterns=[*wanted], ignore_patterns=[*unwanted]):
        with nullcontext() if name.endswith(_LARGE_FILES) else disable_progress_bars():
            hf_hub_download(repository, name, revision=revision, repo_type=kind)
    if (folder := downloaded(repository, revision, wanted, unwanted, kind)) is None:
        raise FileNotFoundError(f"{repository} has none of {', '.join(wanted)}")
    return folder


def downloaded(
    repository: str,
    revision: str | None,
    wanted: Sequence[str],
    unwanted: Sequence[str] = (),
    kind: str = "model",
) -> Path | None:
    """The copy in the client's cache. Another program may have fetched only some of its files."""
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(
            repository,
            revision=revision,
            repo_type=kind,
            allow_patterns=[*wanted],
            ignore_patterns=[*unwanted],
            local_files_only=True,
        )
    except (OSError, ValueError):
        return None
    return Path(folder)


def cause_of(error: Exception) -> str:
    """Why a download failed, and the fix. An error of this machine's disk is raised again."""
    if is_of_machine(error):
        raise error
    kind = type(error).__name__
    if kind == "GatedRepoError":
        return "It is gated: accept its terms on its page, and run hf auth login."
    if kind in ("RepositoryNotFoundError", "RevisionNotFoundError"):
        return (
            "The hub shows nothing of that name: correct it, or if it is private run hf auth login."
        )
    if "Timeout" in kind:
        return "The hub did not answer in time: try again later."
    return f"Check the network ({kind})."

"""The optional dependencies, and how to install those that are missing."""

from importlib.util import find_spec

from surefoot.errors import InputError

_MODULES = {
    "dask": ("distributed",),
    "mlflow": ("mlflow",),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "review": ("starlette", "uvicorn"),
    "slurm": ("submitit",),
    "tensorboard": ("tensorboard",),
    "transformers": ("transformers",),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise InputError(f"{purpose} needs the extra {extra!r}. {install_hint(extra)}")


def install_hint(extra: str) -> str:
    """It names the packages themselves, so it serves a clone, a wheel and a git URL alike."""
    from importlib import metadata

    try:
        declared = [line.partition(";") for line in metadata.requires("surefoot") or ()]
    except metadata.PackageNotFoundError:
        return f'Run: pip install ".[{extra}]" in a clone of Surefoot.'
    needed = [f'"{package}"' for package, _, marker in declared if extra in marker]
    return f"Run: pip install {' '.join(needed)}"

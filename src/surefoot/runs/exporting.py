"""`surefoot.export`: a finished run's model as one ONNX file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from surefoot.decisions.settings import Decisions, DecisionSettings
from surefoot.decisions.shortfalls import limits_of
from surefoot.errors import InputError, shown, warn
from surefoot.extras import require_extra
from surefoot.models.classifier import decision_stages
from surefoot.models.reference import NO_REFERENCE
from surefoot.paths import user_path
from surefoot.reports.decision_report import promise_of
from surefoot.runs.migration import warn_before_shipping
from surefoot.runs.predicting import load_classifier
from surefoot.runs.run import Run, folder_of, read_run


def export(
    run: str | Path | Run,
    out: str | Path,
    *,
    model: str | Callable[..., Any] | None = None,
    **settings: Unpack[Decisions],
) -> dict[str, Any]:
    """Write a finished run's model as ONNX, with its calibration and decisions inside.

    Parameters
    ----------
    run : str, Path or Run
        The run, or its folder.
    out : str or Path
        The file to write, as "model.onnx". `load_onnx` reads it.
    model : str or callable, optional
        As for `load`.
    **settings
        As for `Classifier.decide`, without `adapt`.

    Returns
    -------
    dict
        What `surefoot export --json` prints: the file's `inputs`, `outputs` and `promise`.

    Examples
    --------
    >>> surefoot.export("runs/first", "model.onnx", target_accuracy=0.95)  # doctest: +SKIP
    """
    result, limits = export_run(
        folder_of(run), user_path(out), DecisionSettings.named(settings), model
    )
    for limit in limits:
        warn(limit)
    return result


def export_run(
    run: Path, out: Path, settings: DecisionSettings, model: Any
) -> tuple[dict[str, Any], list[str]]:
    """Also what the promise, which says so too, does not cover."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"`out`: {shown(out)} is no name for an ONNX file. End it in .onnx.")
    warn_before_shipping(stored := read_run(run).to_dict(), run)
    require_extra("onnx", "Export")

    from surefoot.models.export import export_onnx  # a mistake should not wait for torch to load

    classifier = load_classifier(run, model)
    result, stages = export_onnx(classifier, out, settings), decision_stages(classifier, settings)
    if settings.target_accuracy and settings.false_alarms is None and not classifier.reference:
        warn(NO_REFERENCE)
    if stored["options"].get("int8"):
        warn(
            "This run multiplies in 8 bits, and its export in floats. A probability can differ "
            "between them by a few points."
        )
    limits = [own for stage in stages for own in limits_of(stage)]
    return result | {"promise": promise_of(stages)}, limits

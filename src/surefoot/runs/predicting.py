"""A finished run's model, and its predictions streamed into a table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from surefoot.data.check_files import refuse_to_replace_checks
from surefoot.decisions.abstention import refuse_to_answer_nothing
from surefoot.decisions.outcome import Outcome
from surefoot.decisions.settings import DecisionSettings
from surefoot.decisions.stages import recalibrator_among
from surefoot.errors import InputError, shown
from surefoot.files.own_outputs import keeping
from surefoot.files.table_writer import write_table
from surefoot.models.classifier import Classifier, answers, evidence_of, read_classifier
from surefoot.paths import user_path
from surefoot.runs import layout
from surefoot.runs.run import Run, finished_file, folder_of, read_evidence, read_reference


def load(run: str | Path | Run, *, model: str | Callable[..., Any] | None = None) -> Classifier:
    """Load the model of a finished run, on the CPU.

    Parameters
    ----------
    run : str, Path or Run
        The run, or its folder.
    model : str or callable, optional
        A run that used your own model function needs it again, unless it is in a file that was
        trained with on this machine and has not changed since. A pretrained model whose folder has
        moved is given again as "hf:FOLDER".

    Returns
    -------
    Classifier

    Examples
    --------
    >>> run = surefoot.train("digits", model="linear", progress=False)
    >>> surefoot.load(run).classes[:3]
    ['0', '1', '2']
    """
    return load_classifier(folder_of(run), model)


def load_classifier(out: Path, model: Any = None, device: str = "cpu") -> Classifier:
    classifier = read_classifier(finished_file(out, layout.MODEL), model, device)
    folder, recalibrator = out.absolute(), recalibrator_among(classifier.stages)
    evidence = cache(lambda: read_evidence(folder, recalibrator))
    return replace(classifier, evidence=evidence, reference=read_reference(out))


def reading(
    classifier: Classifier,
    encoding: str | None,
    image_root: Path | None,
    id_column: str | None = None,
) -> Classifier:
    """The same model, for a table in that encoding whose images are in that folder."""
    root = image_root and user_path(image_root)
    reader = replace(classifier.reader, id_column=id_column, encoding=encoding, image_root=root)
    return replace(classifier, reader=reader)


def write_predictions(
    classifier: Classifier, settings: DecisionSettings, source: str, out: Path
) -> Outcome:
    with suppress(OSError):  # either may not exist
        if out.samefile(user_path(source)):
            raise InputError(f"{shown(out)} is the input, and would be lost. Give another `out`.")
    refuse_to_replace_checks(out)
    stages, chunks = answers(classifier, settings, source)
    refuse_to_answer_nothing(stages)
    evidence = evidence_of(classifier, settings) if settings.promises else None
    outcome = Outcome(out, classifier.classes, settings, stages, evidence)
    with keeping(out):
        write_table(out, map(outcome.count, chunks))
    return outcome

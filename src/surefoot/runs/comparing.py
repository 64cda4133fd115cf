"""`surefoot.compare`: whether a new run is better than an old one, on rows new to both."""

from itertools import count
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from surefoot.arrays import Array
from surefoot.data.check_files import CHOSEN, DRAWN, answers_in, with_answers
from surefoot.data.readers.new_samples import Block
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.rivalry import FEWEST_LABELS, Rivalry, Side, verdict_of
from surefoot.decisions.settings import DecisionSettings
from surefoot.decisions.stages import decided
from surefoot.errors import InputError, counted, listing, quietly, shown, warn, warnings_as_notes
from surefoot.files.frames import index_of, table_of
from surefoot.files.tables import read_table
from surefoot.labels.targets import NO_LABEL
from surefoot.models.classifier import Classifier, decision_stages
from surefoot.names import Names
from surefoot.paths import user_path
from surefoot.reports.comparison_report import comparison_figures, comparison_report
from surefoot.reports.document import Report
from surefoot.runs import layout
from surefoot.runs.new_rows import NewRows, cells_of_rows, group_column_in, read_new_rows
from surefoot.runs.predicting import load_classifier, reading
from surefoot.runs.result_folder import result_file, write_results
from surefoot.runs.run import Run, folder_of
from surefoot.runs.trained_rows import has_trained_on
from surefoot.seeds import Stream, generator
from surefoot.shares import group_numbers
from surefoot.showing import Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_USUAL_TARGETS = (0.95, 0.9, 0.8)
_ROWS_TO_CHECK, _MOST_GONE, _SAMPLE = 200, 0.1, "sample_hash"


class Comparison(Shown):
    """What `surefoot.compare` found. docs/compare.md describes it.

    Attributes
    ----------
    verdict : str or None
        That the new run is "better" or "worse", or that this is "unclear". None without labels.
    is_no_worse : bool
        Whether that is shown, to within the margin. `--gate` asks for this.
    changed : DataFrame
        The rows whose answer changed, with the data's index.
    to_check : DataFrame
        Those of them without a label that are worth checking. Fill in `label`, from the top down.

    Examples
    --------
    >>> surefoot.compare("runs/old", "runs/new", "march.csv").verdict  # doctest: +SKIP
    """

    def __init__(self, result: dict[str, Any], changed: pd.DataFrame, to_check: pd.DataFrame):
        self.verdict: str | None = result["verdict"]
        self.is_no_worse: bool = result["is_no_worse"]
        self.changed, self.to_check, self._result = changed, to_check, result

    def to_dict(self) -> dict[str, Any]:
        """What `surefoot compare --json` prints."""
        return dict(self._result)

    def __repr__(self) -> str:
        changed = f"{len(self.changed):,} of {self._result['rows']:,} answers changed"
        return f"<Comparison with {changed}, verdict {self.verdict!r}>"

    def figures(self) -> "dict[str, Figure]":
        return comparison_figures(self._result)

    def _report(self) -> Report:
        return comparison_report(self._result)


def compare(
    old: str | Path | Run,
    new: str | Path | Run,
    samples: Any,
    *,
    checked: Any = None,
    out: str | Path | None = None,
    margin: float = 0.01,
    target_accuracy: float | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    image_root: str | Path | None = None,
) -> Comparison:
    """Tell whether a new run is better than an old one. Rows that trained either are left out.

    Parameters
    ----------
    old, new : str, Path or Run
        Two finished runs. Their classes and columns may differ.
    samples
        As for `Classifier.predict`. Some or all may have labels, if chance picked those.
    checked : str, Path or DataFrame, optional
        An earlier comparison's rows to check, with `label` filled in from the top down.
    out : str or Path, optional
        A folder for a page, the result as JSON, the changed rows, and those worth checking.
    margin : float
        A loss of accuracy up to this counts as no worse.
    target_accuracy : float, optional
        The promise under which to count answered rows. Default: the first of 0.95, 0.9 and 0.8
        that both runs can keep.
    group_column : str, optional
        As for `monitor`. Rows of a group that either run has seen are left out too.
    encoding, image_root : optional
        Of a table, as for `train`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> found = surefoot.compare("runs/january", "runs/february", march)  # doctest: +SKIP
    >>> found.verdict, found.changed.outcome.value_counts()  # doctest: +SKIP
    """
    if not (isinstance(margin, Real) and 0 <= margin < 1):
        raise InputError(f"`margin` is a share of the rows, such as 0.01, not {margin!r}.")
    folders, file = [folder_of(old), folder_of(new)], result_file(out, "compare", samples)
    root = None if image_root is None else Path(image_root)
    models = [reading(load_classifier(folder), encoding, root) for folder in folders]
    settings = _promise(models, target_accuracy)
    with warnings_as_notes(notes := list[str]()):
        read = [_read(model, models, samples, group_column) for model in models]
        kept, left_out = _unseen(folders, models, read)
        found = [{name: cells[kept] for name, cells in own.found.items()} for own in read]
        rivalry = _rivalry(models, found, settings, checked, encoding)
    metrics = rivalry.metrics()
    verdict, is_no_worse = verdict_of(metrics, margin)
    changed, to_check = _tables(rivalry, found[1], models[1], samples)
    result = {
        "format_version": FORMAT_VERSION,
        "old": shown(folders[0]),
        "new": shown(folders[1]),
        "rows": len(rivalry.labels),
        "labelled": int(rivalry.is_labelled.sum()),
        "checked": int((rivalry.answers != NO_LABEL).sum()),
        "left_out": left_out,
        "verdict": verdict,
        "is_no_worse": is_no_worse,
        "margin": margin,
        "metrics": metrics,
        "by_class": rivalry.by_class(),
        "promise": {"target_accuracy": settings.target_accuracy, **rivalry.under_promise()},
        "classes": _class_changes(*models),
        "changed": len(changed),
        "changes": changed.value_counts(["old", "new"]).head(10).reset_index().to_dict("records"),
        "outcomes": changed.outcome[changed.outcome != ""].value_counts().to_dict(),
        "to_check": len(to_check),
        "notes": [*dict.fromkeys(notes)],
        "out": file and shown(file.parent),
    }
    comparison = Comparison(result, changed, to_check)
    for note in dict.fromkeys(notes):
        warn(note)
    if file:
        frames = {layout.CHANGED: changed} | ({layout.CHECK: to_check} if checked is None else {})
        tables = {name: {str(n): own[n].to_numpy() for n in own} for name, own in frames.items()}
        write_results(file, result, comparison._report(), comparison.figures(), tables)
    return comparison


def _promise(models: list[Classifier], target: float | None) -> DecisionSettings:
    for own in _USUAL_TARGETS if target is None else [target]:
        stages = [s for model in models for s in decision_stages(model, DecisionSettings(own))]
        if all(isinstance(stage, Abstention) and stage.threshold for stage in stages):
            break
    return DecisionSettings(own)


def _read(model: Classifier, both: list[Classifier], samples: Any, group: str | None) -> NewRows:
    usual = both[1].reader.columns.group or both[0].reader.columns.group

    def columns_in(block: Block) -> dict[str, str | None]:
        return {"group": group_column_in(block, group) if group else usual}

    return read_new_rows(model, samples, columns_in, with_marks=True)


def _unseen(
    folders: list[Path], models: list[Classifier], read: list[NewRows]
) -> tuple[Array, dict[str, int]]:
    """Which rows are fair to both, and how many are not, by cause."""
    seen = map(has_trained_on, folders, (model.reference for model in models), read)
    is_same, is_of_group = np.any([*seen], axis=0)
    counts = {"trained": int(is_same.sum()), "groups": int((is_of_group & ~is_same).sum())}
    kinds = {"trained": "that trained a run", "groups": "of a group that a run has seen"}
    causes = " and ".join(f"{counted(n, 'row')} {kinds[kind]}" for kind, n in counts.items() if n)
    known = " If the model is for those same groups, give `group_column=none`." * bool(
        counts["groups"]
    )
    kept = ~(is_same | is_of_group)
    if causes and kept.sum() < FEWEST_LABELS:
        raise InputError(
            f"The data has {causes}, which leaves {kept.sum()}. Give rows that are new to both."
            + known
        )
    if causes:
        warn(f"Left out: {causes}.{known}")
    return kept, counts


def _rivalry(
    models: list[Classifier],
    found: list[dict[str, Array]],
    settings: DecisionSettings,
    checked: Any,
    encoding: str | None,
) -> Rivalry:
    labels = np.where(found[1]["label"] != "", found[1]["label"], found[0]["label"])
    answers = _answers(checked, found[1], models[1], encoding)
    classes = [*models[1].classes]
    for others in (models[0].classes, sorted({*labels.tolist(), *answers.tolist()} - {""})):
        known = Names(tuple(classes))
        classes += (added := [name for name in others if known.find(name) is None])
    if added:
        warn(f"Neither run knows {listing(map(repr, added))}, so those rows count as wrong.")
    names, sides = Names(classes), []
    for model, own in zip(models, found, strict=True):
        probs, flags = np.zeros((len(labels), len(classes))), None
        probs[:, names.codes(model.classes)] = own["probabilities"]
        if model.reference:
            flags = own["score"] > model.reference.detector.limit(settings.false_alarm_rate)
        abstains = decided(decision_stages(model, settings), own["probabilities"], flags)["abstain"]
        sides.append(Side(probs, ~abstains))
    groups = group_numbers(found[1]["group"])
    clusters = groups if 1 < len({*groups.tolist()}) < len(groups) else None
    old, new = sides
    return Rivalry(old, new, (*classes,), names.codes(labels), names.codes(answers), clusters)


def _answers(
    checked: Any, found: dict[str, Array], model: Classifier, encoding: str | None
) -> Array:
    """For each row, the class that a person gave it, or ""."""
    answers = np.full(len(found["id"]), "", object)
    if checked is None:
        return answers
    is_path = isinstance(checked, str | Path)
    table = read_table(user_path(checked), encoding) if is_path else table_of(checked)
    table = with_answers(table, model.reader.columns.label)
    if not table.find(_SAMPLE):
        raise InputError(
            f"{table.name} has no column {_SAMPLE!r}. Give the rows that compare wrote."
        )
    # Ids may count rows, which a sort moves.
    keys = [*map(_key, found["hash"].tolist())]
    by_id, by_key = (
        dict(zip(own, count(), strict=False)) for own in (zip(keys, found["id"], strict=True), keys)
    )
    asked = zip(table.text(_SAMPLE), table.text("id"), strict=True)
    rows = np.array([by_id.get((key, id_), by_key.get(key, -1)) for key, id_ in asked])
    if (rows < 0).mean() > _MOST_GONE:
        raise InputError(
            f"{table.where(int(rows.argmin()))}: that sample is not among the compared rows. Give "
            "the data and the runs for which compare wrote this file."
        )
    table, rows = table.take(rows >= 0), rows[rows >= 0]
    said = answers_in(table, rows, tuple(model.classes), may_add_classes=True)
    if len(answered := said.checks.answered) < min(FEWEST_LABELS, len(table)):
        raise InputError(
            f"{table.name} has {counted(len(answered), 'answer')}, and a comparison needs "
            f"{min(FEWEST_LABELS, len(table))}. Fill in the column 'label' from the top down."
        )
    answers[answered.rows] = np.array(said.classes)[answered.answers]
    return answers


def _key(sample_hash: int) -> str:
    """The letter keeps a spreadsheet from taking it for a number."""
    return f"s{sample_hash & (1 << 48) - 1:012x}"


def _class_changes(old: Classifier, new: Classifier) -> dict[str, list[str]]:
    def lacking(one: Classifier, other: Classifier) -> list[str]:
        return [name for name in one.classes if Names(other.classes).find(name) is None]

    return {"added": lacking(new, old), "removed": lacking(old, new)}


def _tables(
    rivalry: Rivalry, found: dict[str, Array], model: Classifier, samples: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The changed rows; and a random sample of those without a label, which shows no answer."""
    rows, names, known = (
        np.flatnonzero(rivalry.is_changed),
        np.array([*rivalry.classes, ""]),
        rivalry.known,
    )
    columns = {"id": found["id"]}
    for name, side in (("old", rivalry.old), ("new", rivalry.new)):
        columns |= {name: names[side.guesses], f"{name}_confidence": side.probs.max(axis=1)}
    kinds = [known == NO_LABEL, known == rivalry.new.guesses, known == rivalry.old.guesses]
    columns |= {
        "label": names[known],
        "outcome": np.select(kinds, ["", "mended", "broken"], "both wrong"),
    }
    with quietly():
        inputs, others = cells_of_rows(model, samples, {*found["row"][rows].tolist()})
    index, places = index_of(samples), found["row"][rows]
    cells = pd.DataFrame([others[place] | inputs[place] for place in places.tolist()])
    changed = pd.DataFrame({name: own[rows] for name, own in columns.items()})
    cells = cells.rename(columns=lambda name: f"{name} (data)" if name in columns else name)
    changed = changed.join(cells).set_axis(places if index is None else index[places])
    order = generator(0, Stream.CHECK).permutation(len(rows))
    order = order[known[rows][order] == NO_LABEL][:_ROWS_TO_CHECK]
    keys = [*map(_key, found["hash"][rows[order]].tolist())]
    asked = changed.iloc[order].assign(**{DRAWN: CHOSEN, _SAMPLE: keys})
    return changed, asked[["id", DRAWN, "label", *cells, _SAMPLE]]

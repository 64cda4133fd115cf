"""The options that say how data is read, what is known of its labels, and how a run splits it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field

from surefoot.files.frames import index_of, is_series, table_of
from surefoot.files.table import Table
from surefoot.options.declaring import (
    CALIBRATION,
    DATA,
    Accepts,
    Doc,
    IdleRule,
    OptionGroup,
    Seeded,
)

DataSource: TypeAlias = Path | tuple[Any, Any]
TableSource: TypeAlias = Path | Table


def _filled_table(given: Any, column: str = "label") -> Table:
    if not len(table := table_of(given, column)):
        raise ValueError("it has no rows. Give some, or drop it.")
    return table


def _table_of_classes(given: Any) -> Table:
    """From names, a dict of each name's description, or a frame."""
    if is_series(given) and index_of(given) is not None and given.index.dtype.kind not in "iu":
        given = given.to_dict()
    if isinstance(given, Mapping):
        given = {"name": [*given], "description": [*given.values()]}
    return _filled_table(given, "name")


def _as_words(given: Any) -> list[str] | None:
    if given is None:
        return None
    return [*map(str, given if isinstance(given, list | tuple | set) else [given])] or None


Words: TypeAlias = Annotated[list[str] | None, BeforeValidator(_as_words)]


class ReadingOptions(OptionGroup):
    val: Annotated[
        DataSource | None,
        Accepts(path=True, arrays=True),
        Doc(DATA, "Validation data, in place of a share of the training data.", in_key=False),
    ] = None
    test: Annotated[
        DataSource | None,
        Accepts(path=True, arrays=True),
        Doc(DATA, "Test data. It is reported on and never influences a choice.", in_key=False),
    ] = None
    label_column: Annotated[
        str | None,
        Doc(
            DATA,
            "The column that holds the labels; or none, if checks name the classes.",
            in_key=False,
        ),
    ] = None
    group_column: Annotated[
        str | None,
        Doc(
            DATA,
            "Rows that share a value here stay in one split. Default: a column that names a "
            "repeated person, account or device; none switches that off.",
            in_key=False,
        ),
    ] = None
    time_column: Annotated[
        str | None,
        Doc(
            DATA,
            "When each row happened, so that later rows validate. Default: a column of such dates; "
            "none switches that off.",
            in_key=False,
        ),
    ] = None
    keep_column: Annotated[
        Words,
        Doc(
            DATA,
            "Train on this column, though it is the group or the time, or seems to give the label "
            "away. Repeatable.",
            in_key=False,
            is_repeatable=True,
        ),
    ] = None
    ignore_column: Annotated[
        Words,
        Doc(DATA, "A column that is no feature. Repeatable.", in_key=False, is_repeatable=True),
    ] = None
    category_column: Annotated[
        Words,
        Doc(
            DATA,
            "A column of categories, even if they look like numbers. Repeatable.",
            in_key=False,
            is_repeatable=True,
        ),
    ] = None
    confidence_column: Annotated[
        str | None,
        Doc(
            DATA,
            "How sure each label's source was. It is no input. Default: beside text, a column "
            "called confidence; none switches that off.",
            in_key=False,
        ),
    ] = None
    classes: Annotated[
        TableSource | None,
        Accepts(path=True, convert=_table_of_classes),
        Doc(
            DATA,
            "The classes: a name a line, or a table of name and description. Any other label or "
            "vote is no label.",
            in_key=False,
        ),
    ] = None
    missing_label: Annotated[
        Words,
        Doc(
            DATA,
            'A label that means "no label". Repeatable. Default: NaN, NA and their like.',
            in_key=False,
            is_repeatable=True,
        ),
    ] = None
    image_root: Annotated[
        Path | None,
        Accepts(path=True),
        Doc(DATA, "The folder of the images that a table names by path or id.", in_key=False),
    ] = None
    encoding: Annotated[
        str | None,
        Doc(
            DATA,
            "That of the files that are not UTF-8, such as cp1251. Default: detected.",
            in_key=False,
        ),
    ] = None


class DataOptions(Seeded, ReadingOptions):
    label_file: Annotated[
        TableSource | None,
        Accepts(path=True, convert=_filled_table),
        Doc(DATA, "A table of id and label that replaces training and validation labels."),
    ] = None
    checked: Annotated[
        TableSource | list[TableSource] | None,
        Accepts(path=True, convert=_filled_table, several=True),
        Doc(
            DATA,
            "A table of id, label and drawn: labels that a person has checked. Repeatable.",
            is_repeatable=True,
        ),
    ] = None
    votes: Annotated[
        TableSource | None,
        Accepts(path=True, convert=_filled_table),
        Doc(DATA, "Several sources' labels, long or wide. Their consensus replaces the labels."),
    ] = None
    unlabelled: Annotated[
        DataSource | None,
        Accepts(path=True, arrays=True),
        Doc(DATA, "More samples, without labels, for checks and votes to label.", in_key=False),
    ] = None
    relabel: Annotated[
        bool,
        Doc(
            CALIBRATION,
            "Where the labels show plain mistakes, mend them from cross-predictions and refit.",
            is_switch=True,
        ),
    ] = False
    val_fraction: Annotated[
        float, Field(gt=0, lt=1), Doc(DATA, "The share of the training data kept for validation.")
    ] = 0.1
    folds: Annotated[
        int | None,
        Field(ge=2, le=100),
        Doc(
            DATA, "Train on all rows, and validate by cross-fitting. Default: 5; none for networks."
        ),
    ] = None
    train_size: Annotated[
        int | None, Field(ge=2), Doc(DATA, "Train on a stratified sample of this many.")
    ] = None
    max_rows: Annotated[
        int | None,
        Field(ge=50),
        Doc(DATA, "Use only the checked rows and so many others; of test rows, a fifth as many."),
    ] = None
    image_size: Annotated[
        int | None,
        Field(ge=4, le=4096),
        Doc(DATA, "Resize images to squares of this side. Default: what suits data and model."),
    ] = None
    imbalance: Annotated[
        float,
        Field(ge=1),
        Doc(DATA, "Thin the classes to a long tail: the last keeps one sample in so many."),
    ] = 1.0
    label_noise: Annotated[
        float,
        Field(ge=0, le=1),
        Doc(DATA, "The share of training labels to redraw uniformly from all classes."),
    ] = 0.0
    noisy_validation: Annotated[
        bool, Doc(DATA, "Add the label noise to the validation labels too.", is_switch=True)
    ] = False

    def idle_rules(self) -> Iterator[IdleRule]:
        if self.val is not None:
            yield ("val_fraction",), "with `val`, which is the validation data. Drop one of them."
        if self.folds:
            yield ("val_fraction",), "with `folds`, where every row trains. Drop one of them."
        if self.val or self.train_size or (self.label_noise and not self.noisy_validation):
            yield (
                ("folds",),
                "with `val`, `train_size`, or `label_noise` without `noisy_validation`, which all "
                "keep validation data apart. Drop it.",
            )
        if self.label_noise == 0:
            yield ("noisy_validation",), "without label noise. Drop it, or give `label_noise`."
        if self.checked is not None:
            yield (
                ("relabel", "probabilities"),
                "with `checked`, which shows the true classes. Drop it.",
            )
        if self.votes is not None:
            yield ("relabel",), "with `votes`, whose consensus does that. Drop it."

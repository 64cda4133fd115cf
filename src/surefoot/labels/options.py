"""The options that say what is known of the labels, beside the labels themselves."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from surefoot.options.declaring import CALIBRATION, DATA, Accepts, Doc, IdleRule, OptionGroup


class LabelOptions(OptionGroup):
    checked: Annotated[
        Path | None,
        Accepts(path=True),
        Doc(DATA, "A table of id, label and drawn: labels that a person has checked."),
    ] = None
    votes: Annotated[
        Path | None,
        Accepts(path=True),
        Doc(DATA, "A table of id, annotator and label. Their consensus replaces the labels."),
    ] = None
    unlabelled: Annotated[
        Path | tuple[Any, Any] | None,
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

    def idle_rules(self) -> Iterator[IdleRule]:
        if self.checked is not None:
            yield (
                ("relabel", "probabilities"),
                "with `checked`, which shows the true classes. Drop it.",
            )
        if self.votes is not None:
            yield ("relabel",), "with `votes`, whose consensus does that. Drop it."

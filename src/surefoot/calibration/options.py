"""The options that say how a run is recalibrated."""

from collections.abc import Iterator
from typing import Annotated

from surefoot.calibration.recalibrators import METHODS
from surefoot.options.declaring import (
    CALIBRATION,
    Accepts,
    Doc,
    IdleRule,
    OptionGroup,
)


class CalibrationOptions(OptionGroup):
    recalibrate: Annotated[
        str,
        Accepts((*METHODS, "none")),
        Doc(CALIBRATION, "The recalibrator that is fitted on validation."),
    ] = "temperature"
    probabilities: Annotated[
        str,
        Accepts(("true-class", "given-label")),
        Doc(CALIBRATION, "What noise-aware probabilities describe, where labels are noisy."),
    ] = "true-class"

    def idle_rules(self) -> Iterator[IdleRule]:
        if self.recalibrate != "noise-aware":
            yield (
                ("probabilities",),
                f"with `recalibrate={self.recalibrate}`, which cannot tell the two apart. Drop it, "
                "or use `recalibrate=noise-aware`.",
            )

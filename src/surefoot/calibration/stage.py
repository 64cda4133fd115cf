"""The protocol of everything that follows a learner's logits."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from surefoot.arrays import Array, Floats
from surefoot.calibration.predictions import Predictions


@dataclass(frozen=True)
class Stage:
    """Fitted on held-out predictions, applied to new ones, and stored as JSON.

    A stage is a frozen dataclass whose fields are plain JSON. A recalibrator overrides `apply`,
    and a decision overrides `decide`. A model passes its logits through its stages in order.
    """

    method: ClassVar[str]

    @classmethod
    def fit(cls, fitted_on: Predictions) -> Self:
        """`fitted_on` has passed through the stages before this one.

        A decision has `shown_by` in its place, which also knows what the rows are.
        """
        raise NotImplementedError

    def apply(self, logits: Floats) -> Floats:
        """The logits for the next stage, samples × classes."""
        return logits

    def decide(self, probs: Floats) -> dict[str, Array]:
        """The columns that this stage adds to a table of predictions."""
        return {}

    def shortfall(self) -> str | None:
        """What the held-out rows could not show, with the cause and the fix."""
        return None

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, **asdict(self)}

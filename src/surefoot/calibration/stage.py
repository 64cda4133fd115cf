"""The protocol of everything that follows a learner's logits."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from surefoot.arrays import Array, Floats
from surefoot.calibration.predictions import Predictions
from surefoot.errors import Caution, InputError, unsaid


@dataclass(frozen=True)
class Stage:
    """Fitted on held-out predictions, applied to new ones, and stored as JSON.

    A stage is a frozen dataclass whose fields are plain JSON. A recalibrator overrides `apply`,
    and a decision overrides `decide`. A model passes its logits through its stages in order.
    """

    method: ClassVar[str]

    @classmethod
    def fit(cls, fitted_on: Predictions, caution: Caution = unsaid) -> Self:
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

    def apply_in_torch(self, logits: Any) -> Any:
        """`apply` in a tensor's own methods, which are traced for the export to ONNX."""
        raise InputError(f"The stage {self.method} has no form in ONNX. Use surefoot predict.")

    def decide_in_torch(self, probs: Any) -> dict[str, Any]:
        """The same for `decide`, with a set as a mark a class, and a decision as its number."""
        return self.apply_in_torch(probs)  # type: ignore[no-any-return]

    def shortfall(self) -> str | None:
        """What the held-out rows could not show, with the cause and the fix."""
        return None

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, **asdict(self)}


def other_classes_in_torch(values: Any) -> Any:
    """Samples × classes: whether the class is another than the sample's likeliest."""
    top = values.argmax(dim=1, keepdim=True)
    return top.new_tensor([*range(values.shape[1])]) != top

"""The recalibrator that allows for wrong labels among those that it is fitted on."""

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Floats, as_array
from surefoot.calibration.predictions import Predictions, predictions
from surefoot.calibration.scaling import Temperature
from surefoot.calibration.stage import Stage
from surefoot.errors import Caution, unsaid, warn
from surefoot.labels.noise import Noise, estimate_noise


@dataclass(frozen=True)
class NoiseAware(Noise, Stage):
    """Scales by the temperature that was fitted together with the noise."""

    method: ClassVar[str] = "noise-aware"
    given_label: bool = False
    """Whether the probabilities then pass through the noise, to describe the given label."""

    def apply(self, logits: Floats) -> Floats:
        scaled = as_array(logits, "logits").astype(np.float64) / self.temperature
        return self.added_to(scaled) if self.given_label and self.found else scaled

    def apply_in_torch(self, logits: Any) -> Any:
        scaled = logits / self.temperature
        if not (self.given_label and self.found):
            return scaled
        if self.matrix is None:
            return ((1 - self.rate) * scaled.softmax(dim=1) + self.rate / scaled.shape[1]).log()
        return (scaled.softmax(dim=1) @ scaled.new_tensor(self.matrix)).log()

    @classmethod
    def fit(
        cls, fitted_on: Predictions, caution: Caution = unsaid, *, uniform: bool = False
    ) -> "NoiseAware":
        """Without evidence of noise, this is temperature scaling."""
        noise = estimate_noise(fitted_on.logits(), fitted_on.labels, caution, uniform=uniform)
        if (fit := cls(**asdict(noise))).found:
            return fit
        return replace(fit, temperature=Temperature.fit(fitted_on, caution).temperature)


def fit_noise(labels: Any, *, probs: Any = None, logits: Any = None) -> NoiseAware:
    """Estimate how many labels are wrong from held-out predictions, with no clean label.

    Parameters
    ----------
    labels : array-like
        The labels as given, one a sample.
    probs, logits : array-like, samples × classes
        Exactly one of the two, from a model that did not train on these samples.

    Returns
    -------
    NoiseAware
        `wrong` is a hint at the share of wrong labels. It misses mistakes that the model has
        learnt, and takes uncertain outcomes for mistakes.
        `apply(logits)` gives logits that are calibrated for the true class.

    Examples
    --------
    >>> logits = [[9.0, 0.0]] * 1000 + [[1.0, 0.0]] * 1000
    >>> labels = [0] * 800 + [1] * 200 + [0] * 640 + [1] * 360
    >>> round(fit_noise(labels, logits=logits).wrong, 1)
    0.2
    """
    return NoiseAware.fit(predictions(labels, probs=probs, logits=logits), warn)

"""The loss: cross-entropy with any of label smoothing, mixup, focal weighting and denoising."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Objective:
    """−Σ_k target_k·(1−p_k)^focal·log p_k, averaged over the batch.

    >>> round(Objective(focal=1)(torch.zeros(1, 2), torch.tensor([0])).item(), 4)
    0.3466
    """

    label_smoothing: float = 0.0
    focal: float = 0.0

    def __call__(
        self,
        logits: Tensor,
        labels: Tensor,
        mixing: Tensor | None = None,
        weights: Tensor | None = None,
        transitions: Tensor | None = None,
    ) -> Tensor:
        """`labels` are classes or distributions. `mixing` is the weight that `mix` was given.

        With `transitions`, true class × given label, p is the probability of the given label.
        Uniform noise may be given as its rate alone.
        """
        log_probs = logits.float().log_softmax(dim=1)
        if transitions is not None:
            log_probs = _of_given_labels(log_probs, transitions)
        losses = -log_probs
        if self.focal:
            # Below 1 the power has no finite slope at 0, which a confident prediction reaches.
            losses = losses * (-torch.expm1(log_probs)).clamp_min(1e-12) ** self.focal
        loss = self._against(losses, labels, weights)
        if mixing is not None:
            theirs = None if weights is None else _partners(weights)
            loss = torch.lerp(self._against(losses, _partners(labels), theirs), loss, mixing)
        return loss.mean()

    def _against(self, losses: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        is_soft = labels.ndim == 2
        loss = (losses * labels).sum(1, True) if is_soft else losses.gather(1, labels[:, None])
        if self.label_smoothing:
            loss = torch.lerp(loss, losses.mean(dim=1, keepdim=True), self.label_smoothing)
        return loss if weights is None else loss * weights[:, None]


def _of_given_labels(log_probs: Tensor, transitions: Tensor) -> Tensor:
    """log(p·T). The diagonal stays in logarithms, so that without noise nothing underflows."""
    if transitions.ndim == 0:
        redrawn = transitions / log_probs.shape[1]
        return torch.logaddexp(log_probs + torch.log1p(-transitions), (redrawn + 1e-30).log())
    kept = transitions.diagonal()
    with torch.autocast(log_probs.device.type, enabled=False):
        moved = log_probs.exp() @ (transitions - kept.diag())
    return torch.logaddexp(log_probs + kept.log(), (moved + 1e-30).log())


def mix(inputs: Tensor, mixing: Tensor) -> Tensor:
    """Each sample by the weight `mixing`, and its partner by the rest."""
    inputs = inputs.float()
    return torch.lerp(_partners(inputs), inputs, mixing)


def _partners(batch: Tensor) -> Tensor:
    # A batch is in random order already, so neighbours are random pairs.
    return batch.roll(1, dims=0)

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from surefoot.learners.network.batches import Augmentation
from surefoot.learners.network.objectives import Objective

LOGITS = torch.tensor([[2.0, 0.5, -1.0], [0.1, 0.2, 0.3]])
LABELS = torch.tensor([0, 1])


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropy_and_smoothing_agree_with_torch(smoothing):
    right = cross_entropy(LOGITS, LABELS, label_smoothing=smoothing)
    torch.testing.assert_close(Objective(label_smoothing=smoothing)(LOGITS, LABELS), right)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("gamma", [0, 0.5, 2])
@pytest.mark.parametrize(("label", "right"), [(0, 0), (1, 200)])
def test_focal_loss_is_finite_at_extreme_logits(dtype, gamma, label, right):
    logits = torch.tensor([[100.0, -100.0]], dtype=dtype, requires_grad=True)
    loss = Objective(focal=gamma)(logits, torch.tensor([label]))
    loss.backward()
    assert loss.item() == pytest.approx(right)
    assert logits.grad.isfinite().all()


def test_focal_loss_with_mixup():
    p = LOGITS[0].softmax(0)
    focal = -((1 - p) ** 2) * p.log()
    # The second row is certain of nothing, so its loss is the same for every target.
    logits = torch.stack([LOGITS[0], torch.zeros(3)])
    found = 2 * Objective(focal=2)(logits, LABELS, torch.tensor(0.3)) - (2 / 3) ** 2 * np.log(3)
    torch.testing.assert_close(found, 0.3 * focal[0] + 0.7 * focal[1])


@pytest.mark.parametrize(("kind", "count"), [("crop", 25), ("flip", 2), ("crop-flip", 50)])
def test_augmentation_makes_every_padded_crop_and_mirror_and_nothing_else(kind, count):
    images = np.random.default_rng(0).integers(1, 256, (600, 16, 20, 3), dtype=np.uint8)
    augment = Augmentation(kind, 1 / 8, 16, 20, torch.device("cpu"))
    found = augment(torch.from_numpy(images), augment.draw(600, np.random.default_rng(0))).numpy()
    padded, seen = np.pad(images, ((0, 0), (2, 2), (2, 2), (0, 0))), []
    for down, right, step in np.ndindex(5, 5, 2):
        window = padded[:, down : down + 16, right : right + 20][:, :, :: 1 - 2 * step]
        seen.append((window == found).all(axis=(1, 2, 3)))
    assert np.sum(seen, axis=0).tolist() == [1] * 600
    assert np.any(seen, axis=1).sum() == count

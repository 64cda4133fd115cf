import copy

import numpy as np
import pytest
import torch
from helpers import blobs, linear, spy_on, train, weights
from torch import nn

from surefoot import InputError
from surefoot.integrations import Muon
from surefoot.learners.network.optimizers import orthogonalized

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_the_step_has_the_gradients_directions_at_about_equal_strength(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    strengths = left.T @ orthogonalized(matrix) @ right.T
    assert 0.65 < strengths.diagonal().min() <= strengths.diagonal().max() < 1.25
    torch.testing.assert_close(strengths, strengths.diagonal().diag(), atol=1e-4, rtol=0)


def test_it_equals_torchs_muon_on_flattened_filters_and_adam_on_the_rest():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(2, 6, 3), nn.Flatten(), nn.Linear(6, 12), nn.Linear(12, 12))
    theirs = copy.deepcopy(ours)
    theirs[0] = nn.Sequential(nn.Flatten(), nn.Linear(18, 6))
    theirs[0][1].load_state_dict(
        {"weight": ours[0].weight.flatten(1).clone(), "bias": ours[0].bias.clone()}
    )
    hidden, rates = [theirs[0][1].weight, theirs[2].weight], {"lr": 0.02, "weight_decay": 0.5}
    rest = [p for p in theirs.parameters() if p not in set(hidden)]
    steppers = [Muon(ours, **rates), torch.optim.Adam(rest, lr=0.02)]
    steppers.append(torch.optim.Muon(hidden, momentum=0.9, **rates))
    for _ in range(5):
        x, y = torch.randn(32, 2, 3, 3), torch.randint(12, (32,))
        for model in (ours, theirs):
            model.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
        for stepper in steppers:
            stepper.step()
    # torch's iteration is in bfloat16. A step moves a weight by about 0.005.
    for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(one.flatten(), other.flatten(), atol=2e-3, rtol=0)


def test_the_trainer_steps_as_the_public_optimizer_does():
    def two_layers(shape, classes):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh(), nn.Linear(8, classes))

    x, y = data = blobs(200)
    spied = spy_on(data, model=two_layers, optimizer="muon", rounds=1, val=blobs(60, seed=1))
    plain = two_layers((4,), 3)
    stepper = Muon(plain)
    for batch in spied.batches:
        stepper.zero_grad()
        logits = plain(torch.tensor((batch - x.mean(0)) / x.std(0)))
        nn.functional.cross_entropy(logits, torch.tensor(y[batch[:, 0].astype(int)])).backward()
        stepper.step()
    for name, value in plain.state_dict().items():
        np.testing.assert_allclose(weights("run")[f"body.{name}"], value, atol=1e-4)


def test_a_model_without_hidden_layers_is_refused():
    with pytest.raises(InputError, match="has none"):
        train(blobs(), model=linear, optimizer="muon")

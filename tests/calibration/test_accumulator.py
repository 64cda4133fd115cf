import pytest
import torch

import surefoot
from surefoot import Accumulator, InputError

EXACT = (
    "n",
    "accuracy",
    "balanced_accuracy",
    "ece",
    "mce",
    "cece",
    "classwise_ece",
    "nll",
    "brier",
)


def fed(labels, logits, batch, **options):
    accumulator = Accumulator(**options)
    for start in range(0, len(labels), batch):
        accumulator.update(labels[start : start + batch], logits=logits[start : start + batch])
    return accumulator


@pytest.mark.parametrize("batch", [1, 2, 3, 4])
def test_however_the_rows_are_batched(batch):
    result = fed([1, 0, 1, 1], [0.5, -2, 0.8, 3], batch).result()
    assert result.ece == pytest.approx(0.213549, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("temperature", [1, 8])
def test_a_stream_equals_the_whole_within_its_stated_error(model, classes, temperature):
    labels, logits = model(20_000, classes, temperature)
    streamed, whole = fed(labels, logits, 999).result(), surefoot.audit(labels, logits=logits)
    for name in (*EXACT, "ece_floor"):
        assert getattr(streamed, name) == pytest.approx(getattr(whole, name), rel=1e-9)
    assert streamed.verdict == whole.verdict
    for name in ("ks", "adaptive_ece", "smooth_ece"):
        miss = abs(getattr(streamed, name) - getattr(whole, name))
        assert miss <= streamed.approximation[name] + 1e-8 < 0.02
        assert miss < 1e-3
    if classes == 2:
        for name, bound in (("ece", "binary_ece"), ("auroc", "auroc")):
            miss = abs(streamed.binary[name] - whole.binary[name])
            assert miss <= streamed.approximation[bound] + 1e-8 < 0.02
        assert streamed.binary["slope"] == pytest.approx(whole.binary["slope"], rel=1e-3)


def test_ranks_merge_and_their_states_add_up(model):
    labels, logits = model()
    ranks = [fed(labels[a:b], logits[a:b], 64, classes=5) for a, b in ((0, 0), (0, 9), (9, 2000))]
    states = [rank.state_dict() for rank in ranks]
    assert len({tuple(v.shape for v in state.values()) for state in states}) == 1
    summed = Accumulator()
    summed.load_state_dict({k: sum(torch.from_numpy(s[k]) for s in states) for k in states[0]})
    merged = ranks[0].merge(ranks[1]).merge(ranks[2])
    right = pytest.approx(surefoot.metrics.ece(labels, logits=logits))
    assert (summed.result().ece, merged.result().ece) == (right, right)


def test_a_refused_batch_adds_nothing():
    accumulator = Accumulator(["no", "yes"])
    with pytest.raises(InputError, match="no rows yet"):
        accumulator.result()
    accumulator.update(["yes"], probs=[0.9])
    accumulator.update([], probs=[])
    with pytest.raises(InputError, match=r"Row 1.*'maybe'"):
        accumulator.update(["no", "maybe"], probs=[0.1, 0.5])
    with pytest.raises(InputError, match="differ in bins"):
        accumulator.merge(Accumulator(["no", "yes"], bins=5))
    with pytest.raises(InputError, match="another accumulator"):
        accumulator.load_state_dict(Accumulator(2, bins=5).state_dict())
    assert (accumulator.result().n, accumulator.result().binary["positive"]) == (1, "yes")

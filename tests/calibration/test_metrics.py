import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import brier_score_loss, log_loss

import surefoot
from surefoot import InputError, metrics
from surefoot.calibration.result import Audit

CASES = [
    ({"probs": [0.96, 1.0]}, [1, 0], {"ece": 0.48, "mce": 0.48}),
    ({"probs": [0, 0.04]}, [1, 0], {"ece": 0.48}),
    ({"probs": [[0.6, 0.4], [0.62, 0.38]]}, [0, 1], {"ece": 0.51, "mce": 0.62}),
    ({"logits": [[0.9, 0.1, 0.3], [0.2, 0.9, 0.1], [0.1, 0.3, 0.9]]}, [0, 1, 2], {"ece": 0.495057}),
    ({"logits": [0.5, -2, 0.8, 3]}, [1, 0, 1, 1], {"ece": 0.213549}),
    ({"probs": [[0.8, 0.2], [0.2, 0.8]] * 2}, [0, 1, 0, 0], {"ece": 0.05}),
    ({"probs": [[0.8, 0.1, 0.1], [0.7, 0.2, 0.1]]}, [0, 0], {"ece": 0.25, "cece": 0.25}),
    (
        {"probs": [[0.6, 0.3, 0.1]] * 10},
        [0] * 6 + [2] * 4,
        {"ece": 0, "ks": 0, "cece": 0.52, "classwise_ece": 0.2},
    ),
    ({"probs": [[0.7, 0.3]] * 10}, [0] * 7 + [1] * 3, {"ece": 0, "cece": 0.58}),
    ({"probs": [0.5] * 100}, [1] * 50 + [0] * 50, {"ks": 0, "adaptive_ece": 0}),
    ({"probs": [1.00001, 0.0]}, [1, 0], {"ece": 0, "cece": 0, "nll": 0, "brier": 0}),
    ({"probs": [[0.33, 0.33, 0.33]]}, [0], {"ece": 0.67}),
    ({"logits": [[0, 0, -math.inf]]}, [0], {"ece": 0.5, "nll": math.log(2), "brier": 0.5}),
]


@pytest.mark.parametrize(("values", "labels", "right"), CASES)
def test_known_answers(values, labels, right):
    found = {name: getattr(metrics, name)(labels, **values) for name in right}
    assert found == pytest.approx(right, abs=1e-6)


def test_twenty_million_float32_rows_are_summed_in_float64():
    labels = np.zeros(20_000_000, np.int8)
    labels[:14_000_000] = 1
    probs = np.full(len(labels), 0.77, np.float32)
    assert metrics.ece(labels, probs=probs) == pytest.approx(0.07, abs=1e-7)


@pytest.fixture
def sample():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(500, 7))
    return (logits + random.gumbel(size=logits.shape) * 2).argmax(1), logits


def test_proper_scores_agree_with_scikit_learn(sample):
    labels, logits = sample
    probs = softmax(logits, axis=1)
    assert metrics.nll(labels, logits=logits) == pytest.approx(log_loss(labels, probs))
    assert metrics.brier(labels, logits=logits) == pytest.approx(brier_score_loss(labels, probs))


@pytest.mark.parametrize("name", sorted(Audit.__dataclass_fields__.keys() & metrics.__all__))
def test_row_order_relabelling_and_softmax_change_nothing(sample, name):
    labels, logits = sample
    metric, random = getattr(metrics, name), np.random.default_rng(1)
    rows, columns = random.permutation(500), random.permutation(7)
    right = pytest.approx(metric(labels, logits=logits))
    assert metric(labels[rows], logits=logits[rows]) == right
    assert metric(np.argsort(columns)[labels], logits=logits[:, columns]) == right
    assert metric(labels, probs=softmax(logits, axis=1)) == right


@pytest.mark.parametrize(
    "rounded", [lambda p: p.half(), lambda p: p.bfloat16(), lambda p: p.round(decimals=2)]
)
def test_rows_that_miss_one_by_rounding_are_accepted(sample, rounded):
    labels, logits = sample
    probs = rounded(torch.tensor(logits).softmax(1))
    right = metrics.brier(labels, logits=logits)
    assert metrics.brier(labels, probs=probs) == pytest.approx(right, abs=0.002)


@pytest.mark.parametrize(
    ("values", "labels", "cause"),
    [
        ({"probs": [0.5, math.nan]}, [0, 1], "Row 1: nan"),
        ({"logits": [[0, 1], [math.inf, 0]]}, [0, 1], "Row 1: inf"),
        ({"logits": [[-math.inf, -math.inf]]}, [0], "Row 0.*masked"),
        ({"probs": [[0.5, 0.5], [0.9, 0.9]]}, [0, 1], "Row 1.*sum to 1.8"),
        ({"probs": [0.5, 1.5]}, [0, 1], "Row 1: 1.5 is no probability"),
        ({"probs": [0.5, 0.5]}, [0, -100], "Row 1: .*-100"),
        ({"logits": [[0, 1, 2]]}, [3], "Row 0: .*3.* from 0 to 2"),
        ({"probs": [0.5]}, [0.5], "Row 0: .*0.5"),
        ({"probs": []}, [], "no rows"),
        ({"probs": [0.5]}, [0, 1], "one for each"),
        ({}, [0], "exactly one"),
    ],
)
def test_bad_predictions_are_refused_with_row_and_cause(values, labels, cause):
    with pytest.raises(InputError, match=cause):
        metrics.ece(labels, **values)


def as_probabilities(table):
    """Rows of many classes with the file's prediction and confidence; the rest is spread evenly."""
    classes = max(table.true_label.max(), table.pred_label.max()) + 1
    probs = np.repeat((1 - table.confidence.to_numpy()[:, None]) / (classes - 1), classes, axis=1)
    probs[np.arange(len(table)), table.pred_label] = table.confidence
    return probs


@pytest.mark.parametrize(
    ("file", "right"),
    [
        ("cifar10_resnet110.csv", (0.9356, 0.0475035, 0.0475035, 0.0614622, 0.295799)),
        ("cifar10_densenet40.csv", (0.9242, 0.0550027, 0.0549309, 0.0776458, 0.333955)),
        ("cifar100_resnet110.csv", (0.7148, 0.1848045, 0.1848045, 0.2397749, 0.398817)),
        ("imagenet_resnext101.csv", (0.79312, 0.0806427, 0.0806202, 0.1936940)),
        ("cifar10_resnet50_test.npz", (0.9502, 0.0155164, 0.0149741, 0.0361097)),
        ("imdb.npz", (0.89576, 0.0403947, 0.0403947, 0.0411492)),
    ],
)
def test_real_networks(real_data, file, right):
    path = real_data / "predictions" / file
    if path.suffix == ".npz":
        given = dict(np.load(path))
    else:
        table = pd.read_csv(path)
        given = {"labels": table.true_label, "probs": as_probabilities(table)}
    audit = surefoot.audit(**given)
    found = (audit.accuracy, audit.ece, audit.ks, audit.cece, audit.mce)
    assert found[: len(right)] == pytest.approx(right, abs=1e-6)
    if "imagenet" in file:
        finer = surefoot.audit(**given, bins=20)
        assert (finer.ece, finer.mce) == pytest.approx((0.0807363, 0.1919471), abs=1e-6)


def test_metrics_do_not_import_torch(python):
    code = "import surefoot, sys; surefoot.audit([1], probs=[.9]); print('torch' in sys.modules)"
    assert python(code).strip() == "False"


def test_a_list_of_tensors_that_need_gradients():
    rows = list(torch.tensor([[0.0, 0.0], [0.0, 0.0]], dtype=torch.bfloat16, requires_grad=True))
    assert metrics.nll([0, 1], logits=rows) == pytest.approx(math.log(2))

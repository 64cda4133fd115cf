import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import blobs
from sklearn.linear_model import LogisticRegression

from surefoot import InputError
from surefoot.integrations import Loss, Mixup, cscores

LOGITS = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
LABELS = torch.tensor([0, 1, 2, 2, 1, 0])


def test_mixup_and_smoothing_equal_torchs_loss_on_the_mixed_targets():
    targets, mixing = Mixup(0.8)(F.one_hot(LABELS).float())
    assert 0 < mixing < 1
    expected = F.cross_entropy(LOGITS, targets, label_smoothing=0.1)
    torch.testing.assert_close(Loss(label_smoothing=0.1)(LOGITS, LABELS, mixing), expected)


def test_focal_loss():
    own = LOGITS.softmax(1)[range(6), LABELS]
    torch.testing.assert_close(Loss(focal=2)(LOGITS, LABELS), -((1 - own) ** 2 * own.log()).mean())


def test_mixup_resumes_and_rests_in_evaluation():
    mixup, resumed, state = Mixup(1), Mixup(1), torch.get_rng_state()
    first = mixup(LOGITS)[1]
    resumed.load_state_dict(mixup.state_dict())
    assert first != mixup(LOGITS)[1] == resumed(LOGITS)[1]
    assert torch.equal(state, torch.get_rng_state())
    assert mixup.eval()(LOGITS)[0] is LOGITS


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Loss(label_smoothing=1), "`label_smoothing` must be less than 1"),
        (lambda: Loss()(LOGITS, F.one_hot(LABELS)), "a class number a sample"),
        (lambda: Loss()(LOGITS, LABELS.float()), "as integers"),
        (lambda: Mixup(-1), "`mixup` must be"),
        (lambda: Mixup(1)(LABELS), "after embedding"),
        (lambda: cscores(LABELS), "as `logits=` or as `probs=`"),
        (lambda: cscores(LABELS, logits=print, folds=7), "more than the 6 samples"),
        (lambda: cscores(LABELS, logits=lambda fit, held: LOGITS), "fold 1 cannot be used"),
        (lambda: cscores(LABELS, probs=lambda fit, held: LOGITS[held]), "fold 1 cannot be used"),
    ],
)
def test_bad_input_is_refused(use, message):
    with pytest.raises(InputError, match=message):
        use()


def test_cscores_are_mean_held_out_losses():
    x, y = blobs(90)
    losses, folds = np.zeros(90), set()

    def fit_and_predict(fit, held):
        assert sorted([*fit, *held]) == list(range(90))
        assert np.bincount(y[held]).tolist() == [10, 10, 10]
        probs = LogisticRegression().fit(x[fit, 1:], y[fit]).predict_proba(x[held, 1:])
        losses[held] -= np.log(probs[range(30), y[held]]) / 2
        folds.add(tuple(held))
        return probs

    scores = cscores(y, probs=fit_and_predict, folds=3, repeats=2)
    np.testing.assert_allclose(scores, losses, rtol=1e-4)
    assert len(folds) == 6
    from_logits = cscores(y, logits=lambda *a: np.log(fit_and_predict(*a)) + 3, folds=3, repeats=2)
    np.testing.assert_allclose(from_logits, scores, rtol=1e-3, atol=1e-5)

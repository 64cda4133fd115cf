"""Weight averaging, alternating flips and mirror averaging."""

import numpy as np
import pytest
from helpers import (
    TINY_RUN,
    allowing,
    assert_same_run,
    blobs,
    interrupt,
    pictures,
    spy_on,
    train,
    weights,
)
from scipy.special import softmax

import surefoot
from surefoot import InputError
from surefoot.learners.network.optimizers import Optimizer

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN)]
X, Y = IMAGES = pictures()
PLAIN = {"checkpoint": "last", "recalibrate": "none", "val": pictures(30, seed=1)}


def test_the_kept_weights_are_the_moving_average_of_each_steps(monkeypatch):
    seen, step = [], Optimizer.step

    def noting(self):
        step(self)
        seen.append(self._parameters[0].detach().numpy().copy())

    monkeypatch.setattr(Optimizer, "step", noting)
    run = spy_on(IMAGES, weight_average=0.8, rounds=3, lr=0.01, **PLAIN).run
    right = np.average(seen, axis=0, weights=0.8 ** np.arange(9)[::-1])
    np.testing.assert_allclose(weights("run")["body.1.weight"], right, atol=1e-6)
    assert run.history[-1]["validation"]["nll"] == pytest.approx(run.validation.nll, abs=1e-5)


def test_each_sight_of_an_image_is_the_mirror_of_the_last():
    given = {"recipe": "random-subset", "keep": 0.5, "warmup": 0, "rounds": 6, "augment": "flip"}
    seen = np.concatenate(spy_on(IMAGES, alternate_flips=True, **given, **PLAIN).batches)
    firsts = []
    for image in X:
        sights = [
            (other == image).all()
            for other in seen
            if (other == image).all() or (other == image[:, ::-1]).all()
        ]
        assert np.diff(sights).all()
        firsts += sights[:1]
    assert 0.3 < np.mean(firsts) < 0.7


def test_the_model_predicts_the_mean_logits_of_an_image_and_its_mirror(cli):
    import onnxruntime

    given = {"recipe": "standard", "model": "small", "rounds": 1, **PLAIN}
    one = surefoot.load(train(IMAGES, "one", **given))
    both = surefoot.load(train(IMAGES, "both", mirror_average=True, **given))
    right = softmax(np.log(one.predict(X)) / 2 + np.log(one.predict(X[:, :, ::-1])) / 2, axis=1)
    np.testing.assert_allclose(both.predict(X), right, atol=1e-5)
    assert np.abs(one.predict(X) - right).max() > 1e-3
    assert cli("export", "both", "--out", "both.onnx").status == 0
    session = onnxruntime.InferenceSession("both.onnx")
    exported = session.run(["probabilities"], {"pixels": X.astype(np.float32)})[0]
    np.testing.assert_allclose(exported, right, atol=1e-4)


def test_they_resume():
    given = {"weight_average": 0.8, "alternate_flips": True, "mirror_average": True}
    given |= {"model": "small", "rounds": 3, "batch_size": 20, "val": PLAIN["val"]}
    interrupt(IMAGES, "broken", 5, "standard", **given)
    resumed = train(IMAGES, "broken", recipe="standard", **given)
    assert_same_run(resumed, train(IMAGES, "unbroken", recipe="standard", **given))


@pytest.mark.parametrize("name", ["alternate_flips", "mirror_average"])
@pytest.mark.parametrize(("data", "given"), [(IMAGES, {"augment": "crop"}), (blobs(), {})])
def test_they_are_refused_without_flips(name, data, given):
    with pytest.raises(InputError, match="no effect without flips"):
        surefoot.plan(data, **{name: True}, **given)

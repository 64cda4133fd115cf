"""The CUDA path. benchmarks/gpu.sh runs these, and then the benchmark."""

import gc

import numpy as np
import pytest
import torch
from helpers import pictures, train

import surefoot
from surefoot import SurefootWarning
from surefoot.learners.network.step import GraphedStep
from surefoot.progress import Progress
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare
from surefoot.runs.training import make_run

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA and SUREFOOT_TEST_CUDA=1"),
    pytest.mark.usefixtures("no_report"),
]
DATA = pictures(300, side=16)
# The rate is low so that rounding differences stay small; the last batch of a round is short.
GIVEN = {"recipe": "max-entropy", "rounds": 4, "batch_size": 16, "mixup": 0.3, "lr": 0.002}


def losses(run):
    return [entry["loss"] for entry in run.history]


@pytest.fixture
def replays(monkeypatch):
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: (seen.append(1), replay(g)))
    return seen


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_graphed_run_equals_an_eager_one(monkeypatch, replays, optimizer, precision):
    given = {**GIVEN, "optimizer": optimizer, "precision": precision}
    if optimizer == "muon":
        given |= {"recipe": "auto", "label_noise": 0.4, "noisy_validation": True}
    graphed = train(DATA, "graphed", **given)
    assert len(replays) >= 20
    monkeypatch.setattr("surefoot.learners.network.step.GraphedStep", lambda step: step)
    assert losses(graphed) == pytest.approx(losses(train(DATA, "eager", **given)), rel=0.03)


def test_the_gpu_trains_as_the_cpu_does_and_its_model_loads_there():
    on_gpu = train(DATA, "gpu", precision="fp32", test=DATA, **GIVEN)
    on_cpu = train(DATA, "cpu", precision="fp32", device="cpu", **GIVEN)
    assert on_gpu.to_dict()["machine"]["device"].startswith("cuda")
    assert losses(on_gpu)[:2] == pytest.approx(losses(on_cpu)[:2], rel=0.03)
    predicted = surefoot.load(on_gpu).predict(DATA[0]).argmax(1)
    assert (predicted == np.load("gpu/test.npz")["logits"].argmax(1)).mean() > 0.98


def test_predictions_on_the_gpu_are_audited():
    logits, labels = torch.randn(500, 4, requires_grad=True), torch.randint(4, (500,))
    on_gpu = surefoot.audit(labels=labels.cuda(), logits=logits.cuda())
    assert on_gpu.ece == surefoot.audit(labels=labels, logits=logits).ece


def test_a_failed_capture_is_reported_and_the_step_goes_on():
    def step(values):
        values.sum().item()  # a wait for the device, which no graph can hold
        return (values + torch.rand_like(values),)

    graphed, stream = GraphedStep(step), torch.cuda.current_stream()
    with pytest.warns(SurefootWarning, match="could not be captured"):
        outputs = [graphed(torch.full((1,), i, device="cuda").float())[0] for i in range(6)]
    assert torch.cat(outputs).floor().tolist() == list(range(6))
    assert torch.cuda.current_stream() == stream


def test_an_earlier_graph_in_the_garbage_does_not_break_a_capture(replays):
    def step(values):
        if torch.cuda.is_current_stream_capturing():
            gc.collect()  # as Python may at any time
        return (values + 1,)

    for _ in range(2):
        graphed = GraphedStep(step)
        graphed.cycle = graphed  # as a Step has
        for _ in range(4):
            graphed(torch.zeros(1, device="cuda"))
    assert len(replays) == 2


def test_no_step_waits_for_the_host(tmp_path):
    class Watch(Progress):
        """The second round has steps 18 to 34."""

        steps = 0

        def step(self):
            self.steps += 1
            torch.cuda.set_sync_debug_mode("error" if 18 <= self.steps < 34 else "default")

    given, watch = dict(GIVEN), Watch()
    try:
        make_run(prepare(DATA, request(given.pop("recipe"), given)), tmp_path / "run", watch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert watch.steps == 46

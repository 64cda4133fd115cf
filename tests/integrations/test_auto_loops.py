"""The recipe auto in loops that are not Surefoot's."""

import numpy as np
import pytest
import torch
from framework_loops import NOISY_ROWS, PLAIN_SGD, Module, fit, hf_trainer
from helpers import blobs
from lightning.pytorch.callbacks import ModelCheckpoint
from own_loops import (
    AUTO_ON_NOISY,
    DATA,
    LABELS,
    NOISY,
    WRONG,
    Spy,
    logits_of,
    plain_rounds,
    trained_by_hand,
)
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from surefoot import InputError, Sampler, SurefootWarning
from surefoot.integrations import Loss
from surefoot.labels.noise import Noise

AUTO = {"recipe": "auto", "epochs": 3, "keep": 0.5, "batch_size": 10}
# 30% of these labels are wrong, and the logits know the true class.
TRUE = np.arange(600) % 3
SURE = torch.tensor(6 * np.eye(3)[TRUE] + blobs(600)[0][:, 1:], dtype=torch.float32)
GIVEN = torch.tensor(np.where(np.arange(600) % 20 < 6, (TRUE + 1 + np.arange(600) % 2) % 3, TRUE))


def loop(sampler, stop=None):
    steps = []
    for round in sampler.rounds():
        for batch in sampler:
            steps.append((batch, sampler.weights(batch).tolist(), sampler.noise.wrong))
            sampler.observe(batch, logits_of(batch, round))
            if len(steps) == stop:
                return steps
        if round == 0:
            sampler.estimate_noise(GIVEN, SURE)
    return steps


def test_noise_shrinks_the_pools_and_leaves_the_steps():
    sampler = Sampler(LABELS, **AUTO)
    assert (sampler.total_rounds, sampler.total_steps) == (6, 30)
    steps = loop(sampler)
    assert (len(steps), sampler.total_steps) == (30, 30)
    assert steps[-1][2] == pytest.approx(0.3, abs=0.03)
    assert [entry["pool"]["size"] for entry in sampler.history][:2] in ([50, 30], [50, 40])
    assert sampler.history[-1]["epoch_equivalents"] == pytest.approx(3 + 600 / 3 / 100)


@pytest.mark.parametrize("stop", [3, 7, 19])
def test_it_resumes_with_its_weights_and_its_noise(stop):
    first, second = Sampler(LABELS, **AUTO), Sampler(LABELS, **AUTO)
    begun = loop(first, stop)
    torch.save(first.state_dict(), "state.pt")
    second.load_state_dict(torch.load("state.pt", weights_only=True))
    assert begun + loop(second) == loop(Sampler(LABELS, **AUTO))


def test_a_loop_that_leaves_out_its_part_is_told():
    with pytest.raises(InputError, match=r"sampler\.weights"):
        plain_rounds(Sampler(LABELS, **AUTO))
    with pytest.raises(InputError, match=r"sampler\.noise"):
        plain_rounds(Sampler(LABELS, **AUTO, order="hard-first"))
    with pytest.warns(SurefootWarning, match="estimate_noise"):
        plain_rounds(Sampler(LABELS, **AUTO, order="hard-first", denoise=False))
    with pytest.raises(InputError, match="no use for an estimate"):
        Sampler(LABELS, epochs=1).estimate_noise(GIVEN, SURE)


def test_the_loss_takes_weights_and_noise():
    logits, labels, weights = logits_of(range(6)), GIVEN[:6], torch.arange(6.0)
    matrix = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.3, 0.1, 0.6]]
    seen = (logits.softmax(1) @ torch.tensor(matrix))[range(6), labels]
    loss = Loss()(logits, labels, weights=weights, noise=Noise(rate=0.3, matrix=matrix))
    assert loss.item() == pytest.approx(-(weights * seen.log()).mean().item())


@pytest.mark.filterwarnings("ignore")
def test_lightning_estimates_the_noise_and_trains_the_added_rounds():
    class Weighing(Module):
        def training_step(self, batch):
            indices, (x, y) = batch
            logits = self.spy(x)
            loss = Loss()(
                logits, y, weights=self.sampler.weights(indices), noise=self.sampler.noise
            )
            return {"loss": loss, "logits": logits}

        def validation_step(self, batch):
            self.ece(batch[1], logits=batch[0])
            return {"logits": batch[0], "labels": batch[1]}

    def run(**given):
        module = Weighing()
        module.sampler = Sampler(LABELS, **AUTO)
        return fit(
            module.sampler, module, None, DataLoader(TensorDataset(SURE, GIVEN), 200), **given
        )

    whole = run(
        callbacks=[ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=1)]
    )
    assert len(whole.spy.batches) == 30
    assert len(whole.sampler.history) > 6
    assert whole.sampler.noise.wrong == pytest.approx(0.3, abs=0.03)
    assert run(ckpt_path="saved/step=27.ckpt").spy.batches == whole.spy.batches[27:]


def test_the_transformers_trainer_finds_the_noise_corrects_for_it_and_resumes():
    def run(checkpoint=None, **given):
        data = {"rows": NOISY_ROWS, "validation": NOISY_ROWS[:300], "eval_strategy": "no"}
        sampler = Sampler(WRONG, **AUTO_ON_NOISY)
        trainer = hf_trainer(sampler, per_device_train_batch_size=60, **data, **PLAIN_SGD, **given)
        trainer.train(checkpoint)
        return sampler, trainer.model.spy

    def estimate(round):
        # After the first round, and after those that pass a quarter and half of the 40 steps.
        before, after = ([0] + [entry["steps"] for entry in plain.history])[-2:]
        if any(before < mark <= after for mark in (1, 10, 20)):
            plain.estimate_noise(WRONG[:300], NOISY[:300][0][:, 1:] @ spy.weight)

    sampler, whole = run(save_strategy="steps", save_steps=5)
    assert sampler.noise.wrong == pytest.approx(0.3, abs=0.03)
    assert len(whole.batches) == 40
    assert len(sampler.history) > 4
    plain, spy = Sampler(WRONG, **AUTO_ON_NOISY), Spy()
    trained_by_hand(plain, spy, NOISY, estimate)
    torch.testing.assert_close(whole.weight, spy.weight, atol=1e-4, rtol=0)
    for step in (10, 25):
        assert run(f"out/checkpoint-{step}")[1].batches == whole.batches[step:]


def test_the_transformers_trainer_weighs_its_own_loss():
    given = {**AUTO, "denoise": False, "pacing": "constant"}
    settings = {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0}
    trainer, plain = hf_trainer(Sampler(LABELS, **given), **settings), Sampler(LABELS, **given)
    weight = trainer.model.spy.weight.detach().clone().requires_grad_()
    trainer.train()
    for _ in plain.rounds():
        for batch in plain:
            logits = DATA[batch][0][:, 1:] @ weight
            plain.observe(batch, logits)
            losses = cross_entropy(logits, DATA[batch][1], reduction="none")
            weight.data -= (
                0.1 * torch.autograd.grad((losses * plain.weights(batch)).mean(), weight)[0]
            )
    torch.testing.assert_close(trainer.model.spy.weight, weight)
    with pytest.raises(InputError, match="map-style `eval_dataset`"):
        hf_trainer(Sampler(LABELS, **AUTO), validation=None, eval_strategy="no")

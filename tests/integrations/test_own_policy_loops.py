"""One policy, unchanged, in `train`, a plain loop, Lightning and the Transformers Trainer."""

import numpy as np
import pytest
import torch
from framework_loops import PLAIN_SGD, Following, fit, hf_trainer
from helpers import TINY_RUN, allowing, blobs, spy_on
from lightning.pytorch.callbacks import ModelCheckpoint
from own_loops import (
    DATA,
    EVERYTHING,
    LABELS,
    SHRINKING,
    Everything,
    X,
    logits_of,
    plain_rounds,
    trained_by_hand,
)

from surefoot import InputError, Policy, Sampler, SurefootWarning
from surefoot.integrations.transformers import Trainer


def steps_of(sampler, stop=None):
    steps = []
    for round in sampler.rounds():
        for batch in sampler:
            steps.append((batch, sampler.weights(batch).tolist(), sampler.targets(batch).tolist()))
            sampler.observe(batch, logits_of(batch, round))
            if len(steps) == stop:
                return steps
    return steps


@allowing(*TINY_RUN)
def test_a_sampler_gives_the_batches_that_train_takes(no_report):
    told = []

    class Telling(Everything):
        def choose(self, round, known):
            told.append(known)
            return super().choose(round, known)

    given = {"epochs": 3, "warmup": 1, "batch_size": 10, "param": {"share": 0.6}}
    spied = spy_on((X, LABELS), order=Telling, val=blobs(60, seed=1), cscore_folds=2, **given)
    signals = {
        "embed": lambda rows: told[0].embeddings[rows.numpy()],
        "reference_loss": told[0].reference_loss,
    }
    sampler, said = Sampler(LABELS, order=Everything, **signals, **given), iter(spied.logits[-30:])
    for round in sampler.rounds():
        batches = list(sampler)
        assert np.concatenate(batches).tolist() == spied.pools[round].tolist()
        for batch in batches:
            sampler.weights(batch), sampler.targets(batch), sampler.observe(batch, next(said))
    assert sampler.history[-1]["epoch_equivalents"] == pytest.approx(
        spied.run.cost.epoch_equivalents
    )


@pytest.mark.parametrize("stop", [4, 10, 13, 15, 22])
def test_a_sampler_resumes_it_within_and_between_rounds(stop):
    first, second = Sampler(LABELS, **EVERYTHING), Sampler(LABELS, **EVERYTHING)
    begun = steps_of(first, stop)
    torch.save(first.state_dict(), "state.pt")
    second.load_state_dict(torch.load("state.pt", weights_only=True))
    whole = steps_of(Sampler(LABELS, **EVERYTHING))
    assert begun + steps_of(second) == whole
    assert len(whole) == 30
    with pytest.raises(InputError, match=r"`param.share` is 0.5 in the state and 0.4 here"):
        Sampler(LABELS, **EVERYTHING, param={"share": 0.4}).load_state_dict(first.state_dict())


@pytest.mark.filterwarnings("ignore")
def test_lightning_runs_and_resumes_it():
    def run(**given):
        module = Following(Sampler(LABELS, **EVERYTHING))
        return fit(module.sampler, module, **given).spy

    whole = run(
        callbacks=[ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=1)]
    )
    torch.testing.assert_close(whole.weight, trained_by_hand(Sampler(LABELS, **EVERYTHING)).weight)
    for step in (15, 22):
        assert run(ckpt_path=f"saved/step={step}.ckpt").batches == whole.batches[step:]


@pytest.mark.parametrize("budget", [{"epochs": 3}, {"epochs": None, "rounds": 5}])
def test_the_transformers_trainer_runs_and_resumes_it(budget):
    def run(checkpoint=None, **given):
        trainer = hf_trainer(Sampler(LABELS, **EVERYTHING | budget), **PLAIN_SGD, **given)
        trainer.train(checkpoint)
        return trainer.model.spy

    whole = run(save_strategy="steps", save_steps=5)
    by_hand = trained_by_hand(Sampler(LABELS, **EVERYTHING | budget))
    assert whole.batches == by_hand.batches
    torch.testing.assert_close(whole.weight, by_hand.weight)
    for step in (15, 20):
        assert run(f"out/checkpoint-{step}").batches == whole.batches[step:]


def test_the_transformers_trainer_finds_the_embeddings_by_itself():
    told = []

    class Looking(Policy):
        needs = ("embeddings",)

        def choose(self, round, known):
            told.append(known.embeddings)
            return range(round.pool_size)

    trainer = hf_trainer(Sampler(LABELS, order=Looking, rounds=1, batch_size=10))
    trainer.model.spy = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(4, 3))
    trainer.train()
    np.testing.assert_allclose(told[0], np.tanh(X), atol=1e-6)


def test_a_sampler_ranks_by_scores_that_the_user_computed():
    sampler, own = Sampler(LABELS, **SHRINKING), torch.arange(100.0).cos()
    for _ in sampler.rounds():
        pool = []
        for indices, _ in sampler.loader(DATA):
            pool += indices.tolist()
            sampler.observe(indices, scores=own[indices])
    assert set(pool) == set(own.topk(30).indices.tolist())
    with pytest.raises(InputError, match='reduction="none"'):
        sampler.observe(indices, scores=own.mean())


def test_a_loop_that_leaves_out_what_the_policy_needs_is_told():
    for name in ("embed", "reference_loss"):
        with pytest.raises(InputError, match=f"`{name}=`"):
            steps_of(Sampler(LABELS, **EVERYTHING | {name: None}))
        with pytest.raises(InputError, match=f"`{name}` has no effect"):
            Sampler(LABELS, **SHRINKING, **{name: EVERYTHING[name]})
    sampler = Sampler(LABELS, **EVERYTHING)
    with pytest.raises(InputError, match="for the policy's history"):
        sampler.observe(next(iter(sampler)), scores=torch.ones(10))
    sampler = Sampler(LABELS, **EVERYTHING)
    sampler.weights([0])
    with pytest.raises(InputError, match=r"sampler\.targets"):
        plain_rounds(sampler)

    class OwnLoss(Trainer):
        def compute_loss(self, model, inputs, **_):
            return model(**inputs)["loss"]

    with pytest.raises(InputError, match="own loss would ignore them"):
        hf_trainer(Sampler(LABELS, **EVERYTHING), OwnLoss, eval_strategy="no").train()


def test_scores_that_would_not_rank_the_samples_draw_a_warning():
    sampler = Sampler(LABELS, recipe="curriculum", score=np.arange(100), epochs=2, batch_size=10)
    next(iter(sampler.rounds()))
    with pytest.warns(SurefootWarning, match="`scores=` has no effect"):
        sampler.observe(next(iter(sampler)), scores=torch.ones(10))

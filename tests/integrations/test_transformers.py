from pathlib import Path

import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from framework_loops import ROWS, hf_trainer
from own_loops import DATA, GROWING, LABELS, SHRINKING, X, plain_rounds, samples_of

from surefoot import InputError, Sampler, metrics
from surefoot.integrations.transformers import Trainer


@pytest.fixture(autouse=True)
def quick_clean_up(monkeypatch):
    """Accelerate collects all garbage before each run, which takes longer than these runs."""
    monkeypatch.setattr("gc.collect", lambda: 0)


def logged(trainer, key):
    return {line["step"]: line[key] for line in trainer.state.log_history if key in line}


@pytest.mark.parametrize(
    ("given", "accumulation", "pools", "steps"),
    [
        (GROWING, 1, [20, 60, 100], [2, 8, 18]),
        (SHRINKING, 1, [100, 30, 30, 30], [10, 13, 16, 19]),
        (SHRINKING, 4, [100, 30, 30, 30], [3, 4, 5, 6]),
    ],
)
def test_every_round_is_trained_evaluated_and_saved(given, accumulation, pools, steps):
    sampler, plain = (Sampler(LABELS, **given, accumulation=accumulation) for _ in range(2))
    trainer = hf_trainer(sampler, save_strategy="epoch", gradient_accumulation_steps=accumulation)
    trainer.train()
    spy = trainer.model.spy
    assert spy.batches == spy.replayed(plain)
    assert list(logged(trainer, "pool_size").values()) == pools
    assert list(logged(trainer, "eval_ece")) == [e["steps"] for e in sampler.history] == steps
    assert {path.name for path in Path("out").iterdir()} == {f"checkpoint-{n}" for n in steps}
    assert trainer.lr_scheduler.get_last_lr()[0] == 0 < sampler.history[-1]["lr"]
    assert trainer.state.epoch == len(pools)
    ece = pytest.approx(metrics.ece(LABELS, logits=spy(torch.from_numpy(X))), abs=1e-6)
    assert logged(trainer, "eval_ece")[steps[-1]] == ece
    assert sampler.history[-1]["validation"]["ece"] == ece
    seen = zip(spy.logits[: pools[0] // 10], spy.batches, strict=False)
    losses = [torch.nn.functional.cross_entropy(z, DATA[batch][1]) for z, batch in seen]
    assert sampler.history[0]["loss"] == pytest.approx(torch.stack(losses).mean().item())


@pytest.mark.parametrize("given", [GROWING, SHRINKING], ids=["growing", "shrinking"])
def test_a_run_resumes_from_any_checkpoint(given):
    def trainer(**more):
        sampler = Sampler(LABELS, **given, accumulation=2)
        return hf_trainer(sampler, gradient_accumulation_steps=2, **more)

    unbroken = trainer(save_strategy="steps", save_steps=1)
    unbroken.train()
    batches = unbroken.model.spy.batches
    for step in (1, 2, 4, 5, 6, 7, 9):
        resumed = trainer()
        resumed.train(resume_from_checkpoint=f"out/checkpoint-{step}")
        later = resumed.model.spy.batches
        assert later == batches[len(batches) - len(later) :]
        assert torch.equal(resumed.model.spy.weight, unbroken.model.spy.weight)
        for key in ("steps", "pool"):
            assert [e[key] for e in resumed.sampler.history] == [
                e[key] for e in unbroken.sampler.history
            ]
        losses = [[e["loss"] for e in t.sampler.history] for t in (resumed, unbroken)]
        assert losses[0] == pytest.approx(losses[1])
    Path("out/checkpoint-1/surefoot_sampler.safetensors").unlink()
    with pytest.raises(InputError, match="that this Trainer saved"):
        trainer().train(resume_from_checkpoint="out/checkpoint-1")


def test_a_loader_that_accelerate_prepared_does_not_rewind_a_resumed_run():
    given = {"recipe": "curriculum", "score": range(100), "rounds": 3, "batch_size": 10}
    first, second = Sampler(LABELS, **given), Sampler(LABELS, **given)
    first.set_epoch(1)
    second.load_state_dict(first.state_dict())
    loader = prepare_data_loader(second.loader(range(100)), num_processes=1, process_index=0)
    batches = [[batch.tolist() for _, batch in loader] for _ in second.rounds()]
    assert batches == plain_rounds(first)


def test_fresh_scores_need_no_function():
    sampler = Sampler(LABELS, **SHRINKING, refresh="fresh", score="loss")
    trainer = hf_trainer(sampler, learning_rate=0)
    trainer.train()
    spy = trainer.model.spy.eval()
    losses = torch.nn.functional.cross_entropy(spy(DATA[:][0]), DATA[:][1], reduction="none")
    assert samples_of(spy.batches[-3:]) == set(losses.topk(30).indices.tolist())
    assert sampler.history[-1]["epoch_equivalents"] == pytest.approx(2.9)


def test_a_subclass_with_its_own_loss_and_workers_still_selects():
    class Own(Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            outputs = model(**inputs)
            return (2 * outputs["loss"], outputs) if return_outputs else 2 * outputs["loss"]

    workers = {"dataloader_num_workers": 2, "dataloader_persistent_workers": True}
    trainer = hf_trainer(Sampler(LABELS, **SHRINKING), Own, eval_strategy="no", **workers)
    trainer.train()
    assert trainer.model.spy.batches == trainer.model.spy.replayed(Sampler(LABELS, **SHRINKING))


@pytest.mark.parametrize(
    "given",
    [
        {"per_device_train_batch_size": 8},
        {"gradient_accumulation_steps": 2},
        {"dataloader_drop_last": True},
        {"num_train_epochs": 7},
        {"max_steps": 5},
        {"train_sampling_strategy": "group_by_length"},
        {"auto_find_batch_size": True},
        {"ignore_data_skip": True},
        {"metric_for_best_model": "eval_ece"},
    ],
    ids=lambda given: next(iter(given)),
)
def test_what_would_defeat_the_selection_is_refused(given):
    with pytest.raises(InputError, match=f"`{next(iter(given))}"):
        hf_trainer(Sampler(LABELS, **SHRINKING), **given)


def test_epochs_set_by_a_subclass_of_the_arguments_are_refused():
    trainer = hf_trainer(Sampler(LABELS, **SHRINKING))
    trainer.args.__class__ = type("Own", (type(trainer.args),), {"num_train_epochs": 7})
    trainer.args.num_train_epochs = 7
    with pytest.raises(InputError, match="`num_train_epochs=7"):
        trainer.train()


def test_labels_in_another_order_are_refused():
    trainer = hf_trainer(Sampler(LABELS[::-1], **SHRINKING))
    with pytest.raises(InputError, match="after any shuffle"):
        trainer.train()


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_data_set_from_the_users_own_package_named_datasets(wrapped):
    sampler = Sampler(LABELS, **SHRINKING, refresh="fresh")
    trainer = hf_trainer(sampler, eval_strategy="no")
    own = type("Own", (list,), {"__module__": "datasets.own"})(ROWS)
    trainer.train_dataset = sampler.indexed(own) if wrapped else own
    trainer.train()
    assert len(trainer.model.spy.batches) == 19

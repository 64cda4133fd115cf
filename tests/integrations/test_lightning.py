from pathlib import Path

import pandas
import pytest
import torch
from framework_loops import Module, fit
from lightning.pytorch.callbacks import (
    GradientAccumulationScheduler,
    LearningRateFinder,
    ModelCheckpoint,
)
from own_loops import DATA, GROWING, LABELS, SHRINKING, Spy, X
from torch.utils.data import DataLoader

from surefoot import InputError, Sampler, metrics
from surefoot.integrations.lightning import CalibrationMetric

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning",
    "ignore:Be aware that when using `ckpt_path`",
    "ignore:.*LeafSpec",
    "ignore:You're resuming from a checkpoint",
)


@pytest.mark.parametrize(
    ("given", "accumulation", "batches", "steps"),
    [
        (GROWING, 1, [2, 6, 10], [2, 8, 18]),
        (SHRINKING, 1, [10, 3, 3, 3], [10, 13, 16, 19]),
        (SHRINKING, 4, [10, 3, 3, 3], [3, 4, 5, 6]),
    ],
)
def test_every_round_is_trained_validated_and_saved(given, accumulation, batches, steps):
    sampler = Sampler(LABELS, **given, accumulation=accumulation)
    saver = ModelCheckpoint("saved", "{step}", save_top_k=-1, monitor="val_ece")
    module = fit(sampler, callbacks=[saver], accumulate_grad_batches=accumulation)
    assert [module.epochs.count(epoch) for epoch in sorted(set(module.epochs))] == batches
    plain = Sampler(LABELS, **given, accumulation=accumulation)
    assert module.spy.batches == module.spy.replayed(plain)
    assert module.validated == [entry["steps"] for entry in sampler.history] == steps
    assert {path.name for path in Path("saved").iterdir()} == {f"step={n}.ckpt" for n in steps}
    assert module.lr_schedulers().T_max == module.lr_schedulers().last_epoch == steps[-1]

    logged = pandas.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert logged["pool_size"].dropna().tolist() == [10 * count for count in batches]
    ece = pytest.approx(metrics.ece(LABELS, logits=module.spy(torch.from_numpy(X))), abs=1e-6)
    assert logged["val_ece"].dropna().iloc[-1] == ece
    assert logged["own_ece"].dropna().iloc[-1] == ece
    assert sampler.history[-1]["validation"]["ece"] == ece
    seen = zip(module.spy.logits[: batches[0]], module.spy.batches, strict=False)
    losses = [torch.nn.functional.cross_entropy(z, DATA[batch][1]) for z, batch in seen]
    assert sampler.history[0]["loss"] == pytest.approx(torch.stack(losses).mean().item())


@pytest.mark.parametrize("given", [GROWING, SHRINKING], ids=["growing", "shrinking"])
@pytest.mark.parametrize(
    "when",
    [{"every_n_train_steps": 1}, {"save_on_train_epoch_end": False}, {}],
    ids=["step", "validation", "epoch"],
)
def test_a_run_resumes_from_any_checkpoint(given, when):
    sampler = Sampler(LABELS, **given)
    unbroken = fit(sampler, callbacks=[ModelCheckpoint("saved", "{step}", save_top_k=-1, **when)])
    saved = {int(path.stem[5:]): path for path in Path("saved").iterdir()}
    for step in saved.keys() & {1, 2, 5, 8, 10, 12, 13, 18}:
        resumed = Sampler(LABELS, **given)
        module = fit(resumed, ckpt_path=saved[step], logger=False)
        assert module.spy.batches == unbroken.spy.batches[step:]
        assert module.epochs == unbroken.epochs[step:]
        assert module.validated == [later for later in unbroken.validated if later > step]
        assert torch.equal(module.spy.weight, unbroken.spy.weight)
        for key in ("steps", "pool"):
            assert [e[key] for e in resumed.history] == [e[key] for e in sampler.history]
        losses = [[e["loss"] for e in s.history] for s in (resumed, sampler)]
        assert losses[0] == pytest.approx(losses[1])


def test_the_package_pytorch_lightning_works_alike(monkeypatch):
    import pytorch_lightning as old

    own = {name: value for name, value in vars(Module).items() if not name.startswith("__")}

    def run(**given):
        module = type("Old", (old.LightningModule,), own)()
        module.spy, module.ece, module.epochs, module.validated = Spy(), CalibrationMetric(), [], []
        return fit(Sampler(LABELS, **GROWING), module, logger=False, **given).spy.batches

    expected = fit(Sampler(LABELS, **GROWING)).spy.batches
    monkeypatch.setattr("lightning.Trainer", old.Trainer)
    saver = old.callbacks.ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=7)
    assert run(callbacks=[saver]) == expected
    assert run(ckpt_path="saved/step=7.ckpt") == expected[7:]
    with pytest.raises(InputError, match="Drop GradientAccumulation"):
        run(callbacks=[old.callbacks.GradientAccumulationScheduler({1: 2})])


def test_persistent_workers_train_and_resume_alike():
    def run(**given):
        sampler = Sampler(LABELS, **GROWING)
        loader = sampler.loader(DATA, num_workers=2, persistent_workers=True)
        return fit(sampler, loader=loader, **given).spy.batches

    expected = fit(Sampler(LABELS, **GROWING)).spy.batches
    assert (
        run(callbacks=[ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=7)])
        == expected
    )
    assert run(ckpt_path="saved/step=7.ckpt") == expected[7:]


def test_fresh_scores_are_taken_in_evaluation_mode():
    module, modes = Module(), []

    def predict(indices):
        modes.append(module.spy.training)
        return module.spy(DATA[indices][0])

    fit(Sampler(LABELS, **SHRINKING, refresh="fresh", predict=predict), module)
    assert modes == 30 * [False]
    assert len(module.spy.batches) == 19


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_epochs": 2}, "`max_epochs=2` would stop"),
        ({"max_steps": 17}, "`max_steps=17` would stop"),
        ({"accumulate_grad_batches": 2}, "accumulate_grad_batches=2"),
        ({"callbacks": [GradientAccumulationScheduler({1: 2})]}, "Drop GradientAccumulation"),
        ({"callbacks": [LearningRateFinder()]}, "LearningRateFinder would spend"),
        ({"limit_train_batches": 1}, "limit_train_batches"),
        ({"overfit_batches": 1}, "overfit_batches"),
        ({"val_check_interval": 3}, "val_check_interval=3"),
        ({"loader": DataLoader(DATA, 10)}, "batch_sampler=sampler"),
    ],
)
def test_what_would_defeat_the_selection_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        fit(Sampler(LABELS, **GROWING), **given)


def test_a_module_that_keeps_its_logits_is_told_after_one_batch():
    class Silent(Module):
        def training_step(self, batch):
            return super().training_step(batch)["loss"]

    with pytest.raises(InputError, match="needs each batch's logits"):
        fit(Sampler(LABELS, **GROWING), module := Silent())
    assert len(module.spy.batches) == 1


@pytest.mark.parametrize(
    ("given", "batches"), [({"fast_dev_run": True}, 1), ({"max_epochs": 99}, 18)]
)
def test_other_limits(given, batches):
    assert len(fit(Sampler(LABELS, **GROWING), **given).spy.batches) == batches


def test_the_metric_streams_and_resets():
    metric, logits = CalibrationMetric().half(), torch.tensor([0.5, -2, 0.8, 3])
    assert metric([1], probs=[0.75]) == 0.25
    metric.reset()
    for label, logit in zip([1, 0, 1, 1], logits, strict=True):
        metric([label], logits=logit[None])
    assert metric.compute() == pytest.approx(0.213549, abs=1e-6)
    with pytest.raises(InputError, match="Did you mean 'ece'"):
        CalibrationMetric("ecee")


@pytest.mark.parametrize("name", metrics.__all__)
def test_every_metric_streams_to_its_value_on_all_rows(name):
    random = torch.Generator().manual_seed(0)
    logits = torch.randn(2000, generator=random)
    labels = (torch.rand(2000, generator=random) < torch.sigmoid(2 * logits - 1)).long()
    metric = CalibrationMetric(name)
    for rows in torch.arange(2000).split(500):
        metric.update(labels[rows], logits=logits[rows])
    whole = getattr(metrics, name)(labels, logits=logits)
    # Those with bins of equal mass are streamed on a grid, and the others are exact.
    slack = 0.005 if name in ("adaptive_ece", "event_ece") else 0.001
    assert metric.compute().item() == pytest.approx(whole, abs=slack)


def test_an_events_metric_refuses_three_classes():
    metric = CalibrationMetric("event_ece")
    metric.update([0, 1, 2], logits=torch.eye(3))
    with pytest.raises(InputError, match="two classes"):
        metric.compute()

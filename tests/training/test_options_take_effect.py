"""Each option is checked on the batches that reach the model, or on the loss."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    TINY_RUN,
    allowing,
    blobs,
    linear,
    pictures,
    spy_on,
    train,
    weights,
)
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

import surefoot
from surefoot import InputError

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN)]
X, Y = DATA = blobs(200)
HELD = {"val": blobs(60, seed=1)}


@pytest.fixture
def by_row():
    """A score file in which the difficulty is the row number."""
    Path("rows.csv").write_text("id,difficulty\n" + "".join(f"{i},{i}\n" for i in range(200)))
    return {"score": "rows.csv", "stratify": False, **HELD}


def test_easy_first_and_hard_first_train_on_opposite_ends(by_row):
    easy = spy_on(DATA, "easy", recipe="curriculum", rounds=5, **by_row)
    hard = spy_on(DATA, "hard", recipe="anti-curriculum", rounds=5, **by_row)
    for size, low, high in zip((40, 80, 120, 160, 200), easy.pools, hard.pools, strict=True):
        assert sorted(low) == list(range(size))
        assert sorted(high) == list(range(200 - size, 200))


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({"reach": 0.5}, [40, 120, 200, 200]),
        ({"start": 0.6, "reach": 1}, [120, 140, 160, 180]),
        ({"pacing": "quad", "reach": 1}, [40, 50, 80, 130]),
        ({"pacing": "constant", "keep": 0.05, "warmup": 1}, [200, 10, 10, 10]),
        ({"pacing": lambda progress, keep: keep - progress / 2, "keep": 0.5}, [100, 75, 50, 25]),
    ],
)
def test_pacing_sizes_the_pools_as_planned(by_row, given, sizes):
    given = {"recipe": "curriculum", "rounds": 4, "batch_size": 20, **by_row, **given}
    assert [len(pool) for pool in spy_on(DATA, **given).pools] == sizes
    assert surefoot.plan(DATA, **given)["pools"] == sizes


def test_a_budget_in_epochs_is_the_same_steps_whatever_the_pools(by_row):
    for recipe, more in (("standard", HELD), ("curriculum", by_row)):
        spied = spy_on(DATA, recipe, recipe=recipe, epochs=3, batch_size=30, **more)
        assert len(spied.batches) == spied.run.cost.steps == 21
        trained = sum(map(len, spied.batches))
        assert spied.run.cost.epoch_equivalents == pytest.approx(trained / 200)


def test_stratify_keeps_the_class_shares():
    Path("s.csv").write_text("id,difficulty\n" + "".join(f"{i},{y}\n" for i, y in enumerate(Y)))
    given = {"recipe": "curriculum", "score": "s.csv", "rounds": 1, "start": 0.3, **HELD}
    assert np.bincount(Y[spy_on(DATA, "a", **given).pools[0]]).tolist() == [20, 20, 20]
    assert np.bincount(Y[spy_on(DATA, "b", stratify=False, **given).pools[0]]).tolist() == [60]


def test_published_cscores_are_easiness_and_must_match_the_labels():
    np.savez("c.npz", scores=np.arange(200.0), labels=Y)
    given = {"recipe": "curriculum", "score": "c.npz", "stratify": False, "rounds": 1, **HELD}
    assert sorted(spy_on(DATA, **given).pools[0]) == list(range(160, 200))
    with pytest.raises(InputError, match="differ from the data's"):
        surefoot.plan((X, Y[::-1]), **given)


SCORES = {
    "entropy": lambda logits, labels: entropy(softmax(logits, 1), axis=1),
    "loss": lambda logits, labels: -log_softmax(logits, 1)[np.arange(len(labels)), labels],
    "margin": lambda logits, labels: -np.diff(np.sort(softmax(logits, 1))[:, -2:])[:, 0],
    "own": lambda logits, labels: logits[:, 0],
}


@pytest.mark.parametrize("name", SCORES)
def test_stale_scores_are_those_of_the_training_pass(name):
    score = SCORES["own"] if name == "own" else name
    spied = spy_on(DATA, recipe="max-entropy", score=score, rounds=4, warmup=1, focal=2, **HELD)
    held = np.empty(200)
    for pool, logits, following in zip(
        spied.pools, spied.rounds(spied.logits), spied.pools[1:], strict=False
    ):
        held[pool] = SCORES[name](logits.astype(float), Y[pool])
        assert set(following) == set(np.argsort(-held)[:60])
    assert spied.run.cost.epoch_equivalents == pytest.approx(1.9)


def test_fresh_scores_are_the_current_models_and_are_paid_for():
    given = {"checkpoint": "last", "recalibrate": "none", **HELD}
    # Under a budget in rounds the first one is the same whatever follows it.
    first = spy_on(DATA, "first", rounds=1, **given).run
    spied = spy_on(DATA, recipe="max-entropy", refresh="fresh", rounds=3, warmup=1, **given)
    uncertainty = entropy(surefoot.load(first, model=linear).predict(X), axis=1)
    assert set(spied.pools[1]) == set(np.argsort(-uncertainty)[:60])
    assert spied.run.cost.epoch_equivalents == pytest.approx(1 + 2 * (0.3 + 1 / 3))


def test_a_final_teacher_gives_one_fixed_pool():
    teacher = train(DATA, "teacher", recipe="standard", epochs=4, **HELD)
    spied = spy_on(DATA, recipe="max-entropy", teacher=teacher, rounds=3, warmup=0, **HELD)
    hardest = np.argsort(-entropy(surefoot.load(teacher).predict(X), axis=1))[:60]
    assert [set(pool) for pool in spied.pools] == [set(hardest)] * 3
    assert spied.run.cost.upfront_epoch_equivalents == pytest.approx(4 + 1 / 3)
    with pytest.raises(InputError, match="Train it with `record_scores`"):
        surefoot.plan(
            DATA, recipe="max-entropy", teacher=teacher, teacher_scores="recorded", **HELD
        )


def test_a_recorded_teacher_is_followed_at_the_same_share_of_the_budget():
    teacher = spy_on(DATA, "teacher", rounds=3, record_scores=True)
    given = {"recipe": "max-entropy", "teacher": "teacher", "teacher_scores": "recorded"}
    student = spy_on(DATA, rounds=6, **given)
    for round_ in range(2, 6):
        before = round_ // 2 - 1
        logits = teacher.rounds(teacher.logits)[before].astype(float)
        hardest = teacher.pools[before][np.argsort(-SCORES["entropy"](logits, None))[:54]]
        assert set(student.pools[round_]) == set(hardest)
    assert student.run.cost.upfront_epoch_equivalents == pytest.approx(3)
    with pytest.raises(InputError, match="another split"):
        surefoot.plan(DATA, seed=1, **given)
    with pytest.raises(InputError, match="recorded the score entropy"):
        surefoot.plan(DATA, score="loss", **given)


def test_cscores_are_held_out_put_wrong_labels_last_and_are_cached(empty_cache):
    x, y = X.copy(), Y.copy()
    x[:, 1:] += 4 * np.eye(3)[y]
    y[:20] = (y[:20] + 1) % 3
    given = {"recipe": "curriculum", "rounds": 1, "start": 0.8, "lr": 0.05, **HELD}
    first = spy_on((x, y), "first", cscore_folds=2, cscore_epochs=3, **given)
    folds = [set(np.concatenate(first.batches[i : i + 15])[:, 0]) for i in (0, 15)]
    assert [len(fold) for fold in folds] == [100, 100]
    assert not folds[0] & folds[1]
    assert np.concatenate(first.batches[30:])[:, 0].min() >= 20

    cached = spy_on((x, y), "cached", cscore_folds=2, cscore_epochs=3, focal=1, **given)
    assert len(cached.batches) == 8
    assert cached.run.cost.upfront_epoch_equivalents == pytest.approx(3 + 1 / 3)
    for out, (changed, steps) in enumerate(
        [({"label_noise": 0.1}, 30), ({"cscore_repeats": 2}, 30), ({"cscore_model": "mlp"}, 30)]
    ):
        again = spy_on((x, y), str(out), cscore_folds=2, cscore_epochs=3, **given, **changed)
        assert len(again.batches) == 8 + steps


def dense_loss(logits, targets, gamma=0):
    log_probs = log_softmax(logits.astype(float), 1)
    return -(targets * (1 - np.exp(log_probs)) ** gamma * log_probs).sum(1).mean()


@pytest.mark.parametrize(
    ("smoothing", "gamma", "mixup"), [(0, 0, 0), (0.2, 0, 0), (0, 2, 0), (0, 0, 1), (0.1, 1, 0.4)]
)
def test_the_loss_is_the_objective_of_the_mixed_batch(smoothing, gamma, mixup):
    # The inputs are the one-hot labels, so a mixed input shows its mixed target.
    data = np.eye(3)[Y], Y
    spied = spy_on(data, rounds=1, label_smoothing=smoothing, focal=gamma, mixup=mixup)
    inputs, logits = np.concatenate(spied.batches), np.concatenate(spied.logits)
    assert ((inputs > 0.01) & (inputs < 0.99)).any() == bool(mixup)
    right = dense_loss(logits, inputs * (1 - smoothing) + smoothing / 3, gamma)
    assert spied.run.history[0]["loss"] == pytest.approx(right, rel=1e-5)


def test_label_noise_reaches_the_loss():
    given = {"rounds": 3, "lr": 0.2}
    clean = spy_on((np.eye(3)[Y], Y), "clean", **given).run
    noisy = spy_on((np.eye(3)[Y], Y), "noisy", label_noise=0.6, **given).run
    assert clean.history[-1]["loss"] < 0.1
    assert noisy.history[-1]["loss"] == pytest.approx(entropy([0.6, 0.2, 0.2]), abs=0.12)


@pytest.mark.parametrize("augment", ["none", "crop", "flip"])
def test_augmentation_reaches_the_batches(augment):
    x, y = pictures()
    seen = np.concatenate(spy_on((x, y), rounds=1, augment=augment).batches)
    originals = {image.tobytes() for image in x}
    assert (seen == 0).any() == (augment == "crop")
    assert any(image[:, ::-1].tobytes() in originals for image in seen) == (augment == "flip")
    assert all(image.tobytes() in originals for image in seen) == (augment == "none")


@pytest.mark.parametrize("budget", [{"epochs": 3}, {"rounds": 3}])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_training_equals_a_plain_loop_over_the_same_batches(budget, optimizer):
    def from_zero(shape, classes):
        module = linear(shape, classes)
        module.load_state_dict({k: torch.zeros_like(v) for k, v in module.state_dict().items()})
        return module

    settings = {
        "lr": 0.05,
        "weight_decay": 0.02,
        **({"momentum": 0.7} if optimizer == "sgd" else {}),
    }
    given = {"model": from_zero, "optimizer": optimizer, "checkpoint": "last", **HELD}
    spied = spy_on(DATA, **given, **settings, **budget)
    plain = from_zero((4,), 3)
    stepper = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[optimizer](
        plain.parameters(), **settings
    )
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, 30 if "epochs" in budget else 3)
    for step, batch in enumerate(spied.batches):
        logits = plain(torch.tensor((batch - X.mean(0)) / X.std(0)))
        stepper.zero_grad()
        torch.nn.functional.cross_entropy(
            logits, torch.tensor(Y[batch[:, 0].astype(int)])
        ).backward()
        stepper.step()
        if "epochs" in budget or step % 10 == 9:
            cosine.step()
    np.testing.assert_allclose(weights("run")["body.1.weight"], plain[1].weight.detach(), atol=1e-4)


def test_the_rate_can_fall_along_a_line():
    history = spy_on(DATA, rounds=4, lr=0.2, lr_decay="linear").run.history
    assert [entry["lr"] for entry in history] == pytest.approx([0.2, 0.15, 0.1, 0.05])


def test_arms_that_share_a_seed_share_their_first_weights():
    def first_logits(out, **given):
        return spy_on(DATA, out, rounds=1, **given).logits[0]

    np.testing.assert_array_equal(first_logits("a"), first_logits("b", focal=1))
    assert not np.array_equal(first_logits("c"), first_logits("d", seed=1))


def test_eval_every_thins_the_evaluations():
    history = train(DATA, rounds=5, eval_every=2).history
    assert [bool(entry["validation"]) for entry in history] == [False, True, False, True, True]


def test_machine_options_reach_the_forward_pass_and_are_undone():
    seen = set()

    def record(module, inputs, output):
        if isinstance(module, torch.nn.Linear) and module.training:
            seen.add((output.dtype, torch.get_num_threads()))

    threads, state = torch.get_num_threads(), torch.get_rng_state()
    with torch.nn.modules.module.register_module_forward_hook(record):
        train(DATA, rounds=1, precision="bf16", threads=threads + 1)
    assert seen == {(torch.bfloat16, threads + 1)}
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"recipe": "curriculum", "batch_size": 500}, "Every pool would hold all"),
        ({"augment": "crop"}, "not images"),
        ({"model": "small"}, "`model=mlp`"),
        ({"label_column": "y"}, "no columns"),
        ({"label_noise": 1e-5}, "is none"),
        ({"device": "cuda:99"}, "is not there"),
        ({"model": lambda shape, classes: torch.nn.Linear(4, 9)}, r"gives shape \(2, 9\)"),
        ({"recipe": "max-entropy", "score": lambda logits, labels: logits}, "returns shape"),
    ],
)
def test_what_cannot_work_on_this_data_is_refused_and_leaves_no_folder(given, message):
    with pytest.raises(InputError, match=message):
        train(DATA, **given)
    assert not Path("run").exists()


def test_the_example_of_ones_own_pacing_score_and_model():
    own = {
        n: f"{ROOT}/examples/own_methods.py:{f}"
        for n, f in (("pacing", "shrinking"), ("score", "error"), ("model", "two_layers"))
    }
    run = train("digits", recipe="max-entropy", rounds=4, warmup=1, keep=0.5, **own)
    assert [entry["pool"]["size"] for entry in run.history] == [1294, 1132, 970, 808]
    assert run.test.accuracy > 0.6


def test_a_score_file_that_orders_nothing_is_refused():
    np.savez("c.npz", scores=np.ones(200), labels=Y)
    with pytest.raises(InputError, match="orders nothing"):
        surefoot.plan(DATA, recipe="curriculum", score="c.npz", batch_size=20)

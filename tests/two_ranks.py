"""One of two ranks, joined by gloo on the loopback. It plays every scenario, and saves what it saw.

Usage: RANK=0 python two_ranks.py, and RANK=1 beside it, in one folder.
"""

import datetime
import os
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from accelerate.data_loader import prepare_data_loader
from framework_loops import NOISY_ROWS, PLAIN_SGD, ROWS, Following, fit, hf_trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from own_loops import (
    AUTO_ON_NOISY,
    DATA,
    EVERYTHING,
    LABELS,
    NOISY,
    SHRINKING,
    WRONG,
    Spy,
    X,
    logits_of,
    plain_rounds,
)
from torch.utils.data import DataLoader, DistributedSampler

from surefoot import Accumulator, InputError, Sampler

RANK = int(os.environ["RANK"])
HALVES = {**SHRINKING, "batch_size": 5}


def refusal(attempt):
    try:
        attempt()
    except InputError as error:
        return str(error)
    return ""


def uneven_pool(drop_last):
    given = {"recipe": "random-subset", "rounds": 1, "warmup": 0, "keep": 0.505, "batch_size": 10}
    return plain_rounds(Sampler(np.arange(200) % 3, **given, drop_last=drop_last), range(200))[0]


def resumed(stop, synchronize):
    """Rank 0 alone saves."""
    first, second = Sampler(LABELS, **HALVES), Sampler(LABELS, **HALVES)
    before = plain_rounds(first, stop=stop)
    if synchronize:
        first.synchronize()
    with warnings.catch_warnings(record=True, action="always") as caught:
        if RANK == 0:
            torch.save(first.state_dict(), "state.pt")
    dist.barrier()
    second.load_state_dict(torch.load("state.pt"))
    return [batch for round in before + plain_rounds(second) for batch in round], len(caught)


def under_ddp():
    sampler, model = Sampler(LABELS, **SHRINKING), torch.nn.parallel.DistributedDataParallel(Spy())
    for _ in sampler.rounds():
        for indices, (x, y) in sampler.loader(DATA):
            logits = model(x)
            sampler.observe(indices, logits)
            torch.nn.functional.cross_entropy(logits, y).backward()
        validation = Accumulator()
        validation.update(LABELS[RANK::2], logits=logits_of(range(RANK, 100, 2)))
        sampler.record(validation=validation)
    return {"steps": len(model.module.batches), "history": sampler.history}


def summary(spy, sampler):
    seen = {"batches": spy.batches, "logits": spy.logits, "history": sampler.history}
    return {**seen, "final": spy.eval()(torch.from_numpy(X)).detach()}


def under_lightning(sampler, data=DATA, **given):
    given = {"use_distributed_sampler": False, "logger": False, **given}
    validation = DataLoader(data, 30, sampler=DistributedSampler(data, shuffle=False))
    cluster = {"strategy": "ddp", "devices": 2, "plugins": [TorchElasticEnvironment()]}
    module = fit(sampler, validation=validation, **cluster, **given)
    return {**summary(module.spy, sampler), "logged": dict(module.trainer.callback_metrics)}


def under_transformers(checkpoint=None, **given):
    sampler = Sampler(LABELS, **HALVES)
    trainer = hf_trainer(sampler, validation=ROWS[:99], per_device_train_batch_size=5, **given)
    trainer.train(checkpoint)
    return summary(trainer.model.spy, sampler)


def auto_under_lightning():
    sampler = Sampler(WRONG, **AUTO_ON_NOISY | {"batch_size": 30})
    seen = under_lightning(sampler, NOISY, module=Following(sampler), loader=sampler.loader(NOISY))
    return {**seen, "wrong": sampler.noise.wrong}


def following_under_transformers(labels, options, **given):
    sampler = Sampler(labels, **options | {"batch_size": options["batch_size"] // 2})
    given |= {"per_device_train_batch_size": options["batch_size"] // 2, "eval_strategy": "no"}
    trainer = hf_trainer(sampler, **PLAIN_SGD, **given)
    trainer.train()
    return summary(trainer.model.spy, sampler)


early, too_early = Sampler(LABELS, **HALVES), Sampler(LABELS, **HALVES)
assert too_early.total_steps == 38
dist.init_process_group(
    "gloo", Path("store").resolve().as_uri(), datetime.timedelta(seconds=120), 2, RANK
)
saver = ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=4)
seen = {
    "uneven": {drop_last: uneven_pool(drop_last) for drop_last in (False, True)},
    "stale": plain_rounds(Sampler(LABELS, **HALVES)),
    "fresh": plain_rounds(Sampler(LABELS, **HALVES, refresh="fresh", predict=logits_of)),
    "teacher": plain_rounds(Sampler(LABELS, **HALVES, teacher=logits_of)),
    "fixed": plain_rounds(Sampler(LABELS, **HALVES, score=logits_of(range(100), RANK)[:, 0])),
    "between rounds": resumed(10, False),
    "within a round": resumed(4, True),
    "unsynchronized": resumed(4, False),
    "ddp": under_ddp(),
    "seeds": refusal(lambda: plain_rounds(Sampler(LABELS, **HALVES, seed=RANK))),
    "totals": refusal(lambda: list(too_early)),
    "accelerate": refusal(
        lambda: list(
            prepare_data_loader(
                Sampler(LABELS, **HALVES).loader(DATA), None, 2, RANK, even_batches=False
            )
        )
    ),
    "sharded twice": refusal(
        lambda: under_lightning(Sampler(LABELS, **HALVES), use_distributed_sampler=True)
    ),
    "lightning": under_lightning(early, callbacks=[saver]),
    "lightning resumed": under_lightning(Sampler(LABELS, **HALVES), ckpt_path="saved/step=4.ckpt"),
    "transformers": under_transformers(save_strategy="steps", save_steps=4),
    "transformers resumed": under_transformers("out/checkpoint-4"),
    "auto lightning": auto_under_lightning(),
    "auto transformers": following_under_transformers(
        WRONG, AUTO_ON_NOISY, rows=NOISY_ROWS, validation=NOISY_ROWS[:300]
    ),
    "own policy": following_under_transformers(
        LABELS, EVERYTHING | {"rounds": 2, "epochs": None, "param": {"share": 0.47}}
    ),
}
torch.save(seen, f"rank{RANK}.pt")
dist.destroy_process_group()

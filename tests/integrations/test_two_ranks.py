"""What two real ranks saw in two_ranks.py, against one process with both their batches."""

import os
import subprocess
import sys

import pytest
import torch
from framework_loops import NOISY_ROWS, PLAIN_SGD, hf_trainer
from helpers import ROOT
from own_loops import (
    AUTO_ON_NOISY,
    EVERYTHING,
    LABELS,
    SHRINKING,
    WRONG,
    Spy,
    X,
    logits_of,
    plain_rounds,
    samples_of,
    trained_by_hand,
)

from surefoot import Sampler, metrics


def joined(one, other):
    return [
        [i for pair in zip(a, b, strict=True) for i in pair]
        for a, b in zip(one, other, strict=True)
    ]


def flat(rounds):
    return [batch for round in rounds for batch in round]


def test_two_ranks(tmp_path):
    """One test, since starting the ranks costs more than all that they do."""
    environment = os.environ | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "GLOO_SOCKET_IFNAME": "lo"}
    with (tmp_path / "log").open("w") as log:
        ranks = [
            subprocess.Popen(
                [sys.executable, ROOT / "tests" / "two_ranks.py"],
                env=environment | {"RANK": rank, "LOCAL_RANK": rank},
                stdout=log,
                stderr=log,
            )
            for rank in "01"
        ]
    try:
        assert [rank.wait(400) for rank in ranks] == [0, 0], (tmp_path / "log").read_text()[-6000:]
    finally:
        for rank in ranks:
            rank.kill()
    one, other = (torch.load(f"rank{rank}.pt") for rank in "01")
    check_sharding(one, other)
    check_scores_are_merged(one, other)
    check_resuming(one, other)
    check_refusals(one, other)
    check_frameworks(one, other)
    check_auto_and_an_own_policy(one, other)


def check_sharding(one, other):
    for drop_last, batches, samples in ((False, 6, 101), (True, 5, 100)):
        both = joined(one["uneven"][drop_last], other["uneven"][drop_last])
        assert (len(both), len(samples_of(both))) == (batches, samples)
    assert one["ddp"]["steps"] == other["ddp"]["steps"] == 5 + 3 * 2
    ece = metrics.ece(LABELS, logits=logits_of(range(100)))
    assert other["ddp"]["history"][-1]["validation"]["ece"] == pytest.approx(ece)


def check_scores_are_merged(one, other):
    for name, given in {
        "stale": {},
        "fresh": {"refresh": "fresh", "predict": logits_of},
        "teacher": {"teacher": logits_of},
        "fixed": {"score": logits_of(range(100), 0)[:, 0]},
    }.items():
        alone = plain_rounds(Sampler(LABELS, **SHRINKING, **given))
        assert joined(flat(one[name]), flat(other[name])) == flat(alone), name


def check_resuming(one, other):
    for seen in (one, other):
        assert seen["between rounds"] == seen["within a round"] == (flat(seen["stale"]), 0)
    assert one["unsynchronized"][1] == 1


def check_auto_and_an_own_policy(one, other):
    a, b = one["auto lightning"], other["auto lightning"]
    assert a["wrong"] == b["wrong"] == pytest.approx(0.3, abs=0.03)
    assert len(a["batches"]) == len(b["batches"]) == 40
    assert a["history"][-2]["pool"] == b["history"][-2]["pool"]
    assert a["history"][-2]["pool"]["size"] == 420
    data = {"rows": NOISY_ROWS, "validation": NOISY_ROWS[:300], "eval_strategy": "no"}
    alone = hf_trainer(
        Sampler(WRONG, **AUTO_ON_NOISY), per_device_train_batch_size=60, **data, **PLAIN_SGD
    )
    alone.train()
    given = {"rounds": 2, "epochs": None, "param": {"share": 0.47}}
    by_hand = trained_by_hand(Sampler(LABELS, **EVERYTHING | given))
    for name, spy in (("auto transformers", alone.model.spy), ("own policy", by_hand)):
        assert joined(one[name]["batches"], other[name]["batches"]) == spy.batches
        final = spy.eval()(torch.from_numpy(X)).detach()
        torch.testing.assert_close(other[name]["final"], final, atol=1e-3, rtol=0)


def check_refusals(one, other):
    for seen in (one, other):
        assert "`seed` is 0 on rank 0 and 1 on rank 1" in seen["seeds"]
        assert "`num_replicas=2`" in seen["totals"]
        assert "accelerator.prepare" in seen["accelerate"]
        assert "`use_distributed_sampler=False`" in seen["sharded twice"]


def check_frameworks(one, other):
    for name, validated in (("lightning", 100), ("transformers", 99)):
        a, b, both = one[name], other[name], Spy()
        pairs = zip(a["logits"], b["logits"], strict=True)
        both.logits = [torch.stack(pair, 1).flatten(0, 1) for pair in pairs]
        assert joined(a["batches"], b["batches"]) == both.replayed(Sampler(LABELS, **SHRINKING))
        assert torch.equal(a["final"], b["final"])
        ece = metrics.ece(LABELS[:validated], logits=a["final"][:validated])
        assert a["history"][-1]["validation"]["ece"] == pytest.approx(ece, abs=1e-6)
        for seen in (one, other):
            assert seen[f"{name} resumed"]["batches"] == seen[name]["batches"][4:]
    logged = one["lightning"]["logged"]
    assert logged["own_ece"] == pytest.approx(logged["val_ece"])

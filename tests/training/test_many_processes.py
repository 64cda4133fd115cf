"""Two gloo ranks against one process at the same total batch; folds and features on executors."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_RUN, allowing, blobs, flags, interrupt, on_two_ranks, pictures, train
from own_data import questions, tiny_text_model, write_csv

from surefoot import InputError, score
from surefoot.features.pretrained import Pretrained
from surefoot.learners.linear import Linear
from surefoot.learners.network.learner import NetworkLearner
from surefoot.recipe.resolve import builtin

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN, "Wrong labels alone")]

# 215 training samples end on a batch of one, and the ranks' shares of a batch differ.
MLP = {"model": "mlp", "optimizer": "sgd", "lr": 0.05, "batch_size": 107, "val_fraction": 0.104}
OWN_MODEL = """
from torch import nn

def model(shape, classes):
    net = nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8, momentum=None), nn.Linear(8, 3))
    net.unused = nn.Identity()
    net.unused.layer = nn.Linear(1, 1)
    return net
"""


def runs():
    """Each one's data and options. None has dropout, whose draws differ by rank."""
    np.savez("blobs.npz", **dict(zip(("x_train", "y_train"), blobs(), strict=True)))
    np.savez("pictures.npz", **dict(zip(("x_train", "y_train"), pictures(), strict=True)))
    Path("own.py").write_text(OWN_MODEL)
    found = {r: ("blobs.npz", MLP | {"recipe": r, "epochs": 6}) for r in builtin()["recipes"]}
    images = {"recipe": "standard", "model": "small", "batch_size": 25, "epochs": 2, "lr": 0.01}
    found["images"] = "pictures.npz", images | {"mixup": 0.5, "weight_average": 0.9}
    found["own"] = "blobs.npz", MLP | {"recipe": "standard", "model": "own.py:model", "epochs": 2}
    found["resumed"] = found["max-entropy"]
    return {name: (data, given | {"precision": "fp32"}) for name, (data, given) in found.items()}


def logits(out):
    return np.load(Path(out, "validation.npz"))["logits"]


def test_two_ranks_give_the_run_of_one_process(monkeypatch):
    """One test, since starting the ranks costs more than most of their runs."""
    asked = runs()
    interrupt(asked["resumed"][0], "two/resumed", 8, **asked["resumed"][1])
    commands = [
        ["train", data, f"--out=two/{name}", *flags(given)] for name, (data, given) in asked.items()
    ]
    refused = ["train", "blobs.npz", "--model=linear"]
    diverging = ["train", "blobs.npz", "--recipe=standard", "--model=mlp", "--lr=1e30"]
    monkeypatch.setenv("SUREFOOT_CACHE", "two/cache")  # or one would find the other's c-scores
    first, second = on_two_ranks([*commands, refused, diverging])
    log = Path("log").read_text()
    assert (first, set(second)) == (["0"] * len(commands) + ["2", "1"], {"0"}), log[-6000:]
    assert log.count("Resuming after round") == log.count("is no network") == 1
    monkeypatch.setenv("SUREFOOT_CACHE", "one/cache")
    for name, (data, given) in asked.items():
        one = train(data, f"one/{name}", **given).to_dict()
        two = json.loads(Path("two", name, "result.json").read_text())
        assert (two["machine"]["processes"], two["key"]) == (2, one["key"])
        assert two["cost"]["steps"] == one["cost"]["steps"]
        np.testing.assert_allclose(
            logits(f"two/{name}"), logits(f"one/{name}"), 0, 1e-3, True, name
        )


def test_folds_and_features_on_a_dask_cluster_equal_those_made_here(monkeypatch):
    from distributed import LocalCluster

    texts, encoder = write_csv("rows.csv", questions()), tiny_text_model("m")
    jobs = {
        "features": (texts, {"model": "linear", "encoder": encoder}),
        "c-scores": (blobs(), {"recipe": "curriculum", "model": "mlp", "epochs": 3}),
    }
    monkeypatch.setenv("SUREFOOT_CACHE", "here")
    for name, (data, given) in jobs.items():
        train(data, f"here/{name}", **given)
    monkeypatch.setenv("SUREFOOT_CACHE", "there")
    fits = []
    monkeypatch.delattr(Pretrained, "encode")
    for kind in (Linear, NetworkLearner):
        counting = lambda *given, fit=kind.fit: fits.append(1) or fit(*given)  # noqa: E731
        monkeypatch.setattr(kind, "fit", counting)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **loopback) as cluster:
        address = cluster.scheduler_address
        costs = {
            n: train(d, f"there/{n}", scheduler=address, **g).cost for n, (d, g) in jobs.items()
        }
        scores = score(blobs(), model="linear", scheduler=address, progress=False)
        with pytest.raises(InputError, match="no effect on a run without folds"):
            train(blobs(), recipe="standard", scheduler=address)
    assert len(fits) == len(jobs)
    assert len(scores.ids) == 240
    assert costs["features"].seconds > costs["features"].feature_seconds > 0
    assert costs["c-scores"].feature_seconds == 0
    for name in jobs:
        np.testing.assert_allclose(logits(f"there/{name}"), logits(f"here/{name}"), atol=1e-5)


def test_folds_run_as_jobs_of_submitit():
    import submitit

    given = {"model": "linear", "folds": 2, "seed": 71}
    train(blobs(), executor=submitit.AutoExecutor("jobs", cluster="local"), **given)
    assert len(list(Path("jobs").glob("*_result.pkl"))) == 2

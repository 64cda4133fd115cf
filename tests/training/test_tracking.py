"""The callback, TensorBoard and MLflow: the real libraries, on local files."""

import json
from pathlib import Path

import pytest
from helpers import TINY_RUN, allowing, blobs, train

import surefoot
from surefoot import InputError

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN)]
SHORT = {"recipe": "max-entropy", "rounds": 4, "model": "mlp", "batch_size": 20}


def in_tensorboard(name, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    (folder,) = map(str, Path().glob(f"{name} *"))
    events = EventAccumulator(str(folder)).Reload().Tensors(tag)
    return {event.step: make_ndarray(event.tensor_proto).item() for event in events}


def stopping_in_round_two(entry):
    if entry["round"] == 2:
        raise KeyboardInterrupt


@pytest.mark.parametrize("given", [SHORT, {"model": "linear"}])
def test_the_callback_gets_each_rounds_history_and_changes_nothing(given):
    told = []

    def spoiling(entry):
        told.append(json.dumps(entry, default=str))
        entry["pool"].clear()

    run = train(blobs(), callback=spoiling, **given)
    assert list(map(json.loads, told)) == [entry | {"out": "run"} for entry in run.history]
    assert train(blobs(), "plain", **given).key == run.key


def test_a_resumed_run_is_one_run_in_tensorboard_and_in_mlflow():
    from mlflow import MlflowClient

    uri = f"sqlite:///{Path('mlflow.db').absolute()}"
    given = {"tensorboard": "logs", "mlflow": uri, **SHORT}
    with pytest.raises(KeyboardInterrupt):
        train(blobs(), callback=stopping_in_round_two, **given)
    run = train(blobs(), **given)
    right = {entry["steps"]: entry["validation"]["ece"] for entry in run.history}
    assert in_tensorboard("logs/run", "validation/ece") == pytest.approx(right)
    client = MlflowClient(uri)
    (logged,) = client.search_runs([e.experiment_id for e in client.search_experiments()])
    curve = client.get_metric_history(logged.info.run_id, "validation/ece")
    assert {point.step: point.value for point in curve} == right
    assert (logged.info.status, logged.info.run_name) == ("FINISHED", "run")
    assert logged.data.params["keep"] == "0.3"
    assert logged.data.metrics["final/validation/accuracy"] == run.validation.accuracy


def test_a_studys_workers_call_back_and_log(cli):
    Path("mine.py").write_text(
        "def note(entry):\n"
        "    with open('noted', 'a') as file:\n"
        "        print(entry['arm'], entry['seed'], entry['round'], file=file)\n"
    )
    arms = {"a/b": {"model": "linear"}}
    given = {"callback": "mine.py:note", "tensorboard": "logs", "workers": 1, "progress": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("surefoot.reports.study_page._figures", lambda *_: [])
        study = surefoot.study({"data": "digits", "seeds": [7], "arms": arms}, **given)
    assert Path("noted").read_text() == "a/b 7 0\n"
    (logged,) = in_tensorboard("logs/a_b, seed 7", "final/test/accuracy").values()
    assert logged == pytest.approx(study.arms["a/b"]["test"]["accuracy"]["mean"])


def test_a_study_in_this_process_calls_the_callback_itself_and_not_a_copy(no_figures):
    told, spec = [], {"data": "digits", "seeds": [3, 7], "arms": {"linear": {}}}
    surefoot.study(spec, workers=0, progress=False, callback=told.append)
    assert [(entry["arm"], entry["seed"]) for entry in told] == [("linear", 3), ("linear", 7)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"callback": lambda: None}, "of one argument"),
        ({"callback": "note"}, "file.py:name"),
        ({"callback": "absent.py:note"}, "there is no file"),
        ({"tensorboard": True}, "takes a folder"),
        ({"mlflow": True}, "takes a tracking URI"),
        ({"mlflow": "nonsense:///runs"}, "MLflow cannot use"),
    ],
)
def test_a_mistake_is_refused_before_training(given, message):
    with pytest.raises(InputError, match=message):
        train(blobs(), model="linear", **given)
    assert not Path("run").exists()


def test_a_deleted_experiment_is_refused_before_any_training():
    from mlflow import MlflowClient

    client = MlflowClient(uri := f"sqlite:///{Path('mlflow.db').absolute()}")
    client.delete_experiment(client.create_experiment("arrays"))
    with pytest.raises(InputError, match="was deleted"):
        train(blobs(), mlflow=uri, **SHORT)
    assert not Path("run").exists()

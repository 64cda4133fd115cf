"""What the tests and the examples in docstrings share."""

import os

import pytest

import surefoot

# Tests run side by side, and threads that wait for a busy core are slower than none.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# Most tests expect a CPU's exact repeats. SUREFOOT_TEST_CUDA=1 runs the others.
if not os.environ.get("SUREFOOT_TEST_CUDA"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUREFOOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUREFOOT_DATA", str(tmp_path / "named-data"))


@pytest.fixture(autouse=True)
def no_download_by_default(monkeypatch):
    """A text's default encoder is fetched only by the test that asks for it."""
    from surefoot.recipe.resolve import builtin

    for language in ("english", "other-languages"):
        monkeypatch.setitem(builtin()["circumstances"], language, {"encoder": "none"})


@pytest.fixture(scope="session", autouse=True)
def chosen_precision():
    """With SUREFOOT_TEST_BF16=1 or 0, `precision=auto` acts as on a CPU with or without bf16."""
    with pytest.MonkeyPatch.context() as patch:
        if chosen := os.environ.get("SUREFOOT_TEST_BF16"):
            patch.setattr(
                "surefoot.learners.network.machine._is_bf16_faster", lambda _: chosen == "1"
            )
        yield


@pytest.fixture(autouse=True)
def examples_know_the_package(doctest_namespace):
    doctest_namespace["surefoot"] = surefoot

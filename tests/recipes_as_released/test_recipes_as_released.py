import runpy
from pathlib import Path

import numpy as np
import pytest

from surefoot.recipe.resolve import builtin

RECORD = runpy.run_path(str(Path(__file__).parent / "record_recipes.py"))
RECORDED = dict(np.load(RECORD["RECORDED"]))


def test_every_recorded_recipe_is_still_there():
    assert {options["recipe"] for options in RECORD["RUNS"].values()} <= set(builtin()["recipes"])


@pytest.mark.filterwarnings("ignore:Recalibration on the validation data")
@pytest.mark.parametrize("name", RECORD["RUNS"])
def test_a_run_has_the_key_pools_and_logits_that_it_had(name, no_report):
    found = RECORD["of_run"](name)
    assert found["key"] == RECORDED[f"run {name} key"]
    np.testing.assert_array_equal(found["rows"], RECORDED[f"run {name} rows"])
    # Processors differ in the order of their sums.
    np.testing.assert_allclose(found["logits"], RECORDED[f"run {name} logits"], atol=2e-3)


@pytest.mark.parametrize("name", RECORD["SAMPLERS"])
def test_a_sampler_gives_the_batches_and_weights_that_it_gave(name):
    found = RECORD["of_sampler"](name)
    np.testing.assert_array_equal(found["rows"], RECORDED[f"sampler {name} rows"])
    np.testing.assert_allclose(found["weights"], RECORDED[f"sampler {name} weights"], rtol=1e-5)

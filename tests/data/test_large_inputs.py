"""Inputs that are large in one way take no more memory than the job needs."""

import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import TINY_RUN, allowing, train
from own_data import customers, photo_folder, write_csv

import surefoot
from surefoot.data.corpus import Columns
from surefoot.data.raw import Raw
from surefoot.data.readers import pictures, tabular
from surefoot.features import table_columns
from surefoot.files import array_cache

LONG = "word " * 4000


def rows(count):
    frame = pd.DataFrame(
        {"x": np.arange(count) % 50 / 7, "kind": "a", "label": np.arange(count) % 3}
    )
    return frame.astype({"label": str})


def test_a_long_cell_does_not_widen_its_column():
    frame = rows(2000)
    surefoot.plan(frame)  # which imports what it needs
    frame.loc[5, "kind"] = LONG
    tracemalloc.start()
    try:
        surefoot.plan(frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(frame) * len(LONG) / 4


@pytest.mark.parametrize("column", ["label", "id", "kind"])
def test_a_label_an_id_or_a_group_cannot_be_a_whole_text(column):
    frame = rows(4000).assign(id=lambda frame: frame.index.astype(str))
    frame.loc[5, column] = LONG
    with pytest.raises(
        surefoot.InputError, match=f"row 5: the cell in column '{column}' has 19,999"
    ):
        surefoot.plan(frame, group_column="kind")


@allowing(*TINY_RUN)
def test_a_long_table_gives_the_same_run_without_the_text_of_its_numbers(monkeypatch, no_report):
    data = write_csv("rows.csv", customers(120))
    usual = train(data, "usual", model="linear").to_dict()
    monkeypatch.setattr(tabular, "_MOST_ROWS_AS_WRITTEN", 10)
    long = train(data, "long", model="linear").to_dict()
    assert (long["key"], long["validation"]) == (usual["key"], usual["validation"])
    checks = (pd.read_csv(Path(run, "check.csv")) for run in ("usual", "long"))
    pd.testing.assert_frame_equal(*checks, check_dtype=False)


@pytest.mark.parametrize(
    ("threads", "most_pixels", "at_once"), [(1, 1e9, 1), (3, 1e9, 3), (3, 1, 1)]
)
def test_decoding_keeps_to_the_threads_and_takes_large_images_in_turn(
    threads, most_pixels, at_once, monkeypatch
):
    photo_folder("photos", each=4)
    monkeypatch.setenv("SUREFOOT_CACHE", "cache")
    monkeypatch.setattr(pictures, "_MOST_PIXELS_SIDE_BY_SIDE", most_pixels)
    busy, counts, fit = set(), [], pictures.Pixels._fit

    def slowly(self, picture):
        busy.add(threading.get_ident())
        time.sleep(0.03)
        counts.append(len(busy))
        busy.remove(threading.get_ident())
        return fit(self, picture)

    monkeypatch.setattr(pictures.Pixels, "_fit", slowly)
    surefoot.plan("photos", model="small", threads=threads)
    assert min(at_once, 2) <= max(counts) <= at_once


@pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's resident pages")
def test_the_process_does_not_grow_with_a_scratch_array_that_it_reads(monkeypatch):
    monkeypatch.setattr(array_cache, "_MOST_KEPT_BYTES", 1 << 20)
    array = array_cache.scratch_array(np.full((10_000, 100), n, np.float32) for n in range(10))
    before = psutil.Process().memory_info().rss
    for n, block in enumerate(np.split(np.arange(len(array)), 10)):
        assert (array_cache.gather(array[:, :2], block) == n).all()
    assert psutil.Process().memory_info().rss - before < array.nbytes / 4


def test_a_long_table_gets_fewer_ramps(monkeypatch):
    monkeypatch.setattr(table_columns, "_MOST_RAMP_VALUES", 3 * 2000)
    values = np.arange(2000.0)
    raw, columns = Raw(cells={"x": values}, numbers={"x": values}), Columns(numbers=("x",))
    assert table_columns.TableFeatures.fit(raw, columns).encode(raw).shape[1] == 3

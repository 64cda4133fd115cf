import json
import platform
import subprocess
import sys

import pytest
import torch

from surefoot.learners.network import machine
from surefoot.learners.options import NetworkOptions

_RULE = machine._is_bf16_faster


@pytest.mark.parametrize(
    ("features", "precision"),
    [
        ("avx2", "fp32"),
        ("avx2 avx512_f avx512_bf16", "fp32"),
        ("avx2 avx512_f avx512_bf16 amx_bf16", "bf16"),
        ("avx2 avx512_f avx512_bf16 sse4a", "bf16"),
        ("avx2 sse4a", "fp32"),
        ("avx2 avx512_f avx512_bf16 avx512_vp2intersect", "fp32"),
        ("avx2 avx512_f avx512_bf16 avx512_vp2intersect sse4a", "bf16"),
        ("neon bf16", "fp32"),
    ],
)
def test_a_cpu_gets_bf16_only_where_it_was_measured_faster(features, precision, monkeypatch):
    monkeypatch.setattr(machine, "_is_bf16_faster", _RULE)  # whatever SUREFOOT_TEST_BF16 says
    monkeypatch.setattr(
        torch.cpu, "get_capabilities", lambda: dict.fromkeys(features.split(), True)
    )
    with machine.using_machine(NetworkOptions(device="cpu")) as found:
        assert found.precision == precision


KEPT_MEGABYTES = """
import json, numpy, psutil
from surefoot.learners.network.machine import using_machine
from surefoot.learners.options import NetworkOptions

process = psutil.Process()
start = process.memory_info().rss

def kept_after_freeing():
    blocks = [numpy.ones(1 << 20) for _ in range(40)]
    del blocks
    return (process.memory_info().rss - start) >> 20

with using_machine(NetworkOptions(device="cpu")):
    within = kept_after_freeing()
print(json.dumps([within, (process.memory_info().rss - start) >> 20, kept_after_freeing()]))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_during_a_run_and_not_after_it(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # a Dask cluster leaves it set
    done = subprocess.run([sys.executable, "-c", KEPT_MEGABYTES], capture_output=True, check=True)
    within, after, later = json.loads(done.stdout)
    assert within > 300
    assert max(after, later) < 80

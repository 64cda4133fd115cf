"""One of torchrun's two processes. It joins by a file, since torchrun's store listens publicly.

Usage: RANK=0 LOCAL_RANK=0 WORLD_SIZE=2 python one_rank.py, and rank 1 beside it. It runs the
commands in commands.json, and notes how each one exits.
"""

import datetime
import json
import os
from pathlib import Path

import torch.distributed as dist

import surefoot.learners.network.ranks  # noqa: F401 (the command too imports it before it joins)
from surefoot.cli.app import main
from surefoot.runs import training

if __name__ == "__main__":
    training.write_run_report = lambda run, path: None  # drawing is most of a tiny run
    rank = int(os.environ["RANK"])
    for number, command in enumerate(json.loads(Path("commands.json").read_text())):
        store = Path(f"store-{number}").resolve().as_uri()
        dist.init_process_group("gloo", store, datetime.timedelta(seconds=200), 2, rank)
        try:
            main(command)
        except SystemExit as ending:
            with Path(f"statuses-{rank}.txt").open("a") as statuses:
                print(ending.code, file=statuses)
        threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
        assert not any("gloo" in name for name in threads), "these can abort the process at exit"

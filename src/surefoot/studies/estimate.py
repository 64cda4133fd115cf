"""`--plan`: what a study would train, and for how long, from a short timing on this machine."""

import time
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from surefoot.recipe.options import Options
from surefoot.selection.schedule import Round
from surefoot.studies.folder import FAILED, StudyFolder
from surefoot.studies.manifest import manifest
from surefoot.studies.planning import Plan
from surefoot.training.job import Job

_TIMING_SECONDS = 0.3
_MOST_TIMINGS = 12


def describe_plan(plan: Plan, folder: StudyFolder, workers: int) -> dict[str, Any]:
    manifest(plan)  # finds the mistakes in claims and published figures
    to_train = [run for run in plan.runs if folder.outcome(run.key) in (None, FAILED)]
    rates: dict[Hashable, float] = {}
    cscores, seconds = set(), []
    for run in to_train:
        work, options = plan.work(run.arm), run.arm.options
        data = work.example.data
        network = (id(run.arm.corpus), options.model)
        # A long axis of batch sizes shares one timing, once there are many.
        kind = (*network, options.batch_size if len(rates) < _MOST_TIMINGS else None)
        if kind not in rates:
            rates[kind] = _seconds_a_sample(work.example, options)
        passes = work.cost
        if work.cscores and (work.cscores, run.seed) not in cscores:
            cscores.add((work.cscores, run.seed))
            passes += work.upfront
        evaluated = (work.evaluations + 1) * (len(data.val) + len(data.test or ()))
        seconds.append(rates[kind] * (passes * len(data.train) + evaluated / 3))
    left = Counter(run.arm for run in to_train)
    return {
        "out": str(folder.path),
        "title": plan.spec.title,
        "arms": [
            {
                "name": arm.name,
                "seeds": list(arm.seeds),
                "to_train": left[arm],
                "steps": plan.work(arm).steps,
                "epoch_equivalents": plan.work(arm).cost,
                "upfront_epoch_equivalents": plan.work(arm).upfront,
            }
            for arm in plan.arms
        ],
        "runs": len(plan.runs),
        "to_train": len(to_train),
        "steps": sum(plan.work(run.arm).steps for run in to_train),
        "workers": workers,
        "seconds": max(sum(seconds) / workers, max(seconds, default=0)),
    }


def _seconds_a_sample(example: Job, options: Options) -> float:
    from surefoot.learners.network.machine import using_machine
    from surefoot.training.trainer import Trainer

    samples = example.data.train
    batch = np.arange(min(options.batch_size, len(samples)))
    timed = options.model_copy(update={"threads": options.threads or 1, "compile": False})
    with using_machine(timed) as machine:
        trainer = Trainer(samples, len(example.data.classes), timed, machine)

        def train(steps: int) -> float:
            began, round = time.perf_counter(), Round(0, 0, 0.0, len(batch), steps)
            order = np.resize(
                np.arange(len(samples)), (steps - 1) * options.batch_size + len(batch)
            )
            trainer.train(order, round, [0.0] * steps, False, lambda: None)
            return (time.perf_counter() - began) / len(order)

        train(1)  # the first step pays for allocation and tuning
        rate = train(1)
        steps = int(_TIMING_SECONDS / (rate * options.batch_size))
        return train(steps) if steps > 1 else rate

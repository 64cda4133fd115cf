"""Both studies on all of CIFAR-10, the most telling arms first.

    python benchmarks/findings/full_scale.py CIFAR10 [--resnets] [--compile] [--only STUDY]

Stop it at any time, as with `timeout -s INT 540`: the same command goes on from its checkpoints.
`small` needs about 25 hours of one core. `--resnets` trains the studies' own networks, for a GPU.
Runs that are in records/ are not trained again, and new ones are added there. To train them all
anew, give `--records` an empty folder. `--recorded` trains nothing, and lays out for summarize.py
the steps whose runs are all there.
"""

import argparse
import tomllib
from pathlib import Path

import record

import surefoot
from surefoot.studies.api import prepare
from surefoot.studies.manifest import manifest

HERE = Path(__file__).parent
RESNETS = {"curriculum": "resnet18", "prioritization": "resnet34"}
RESNET_TEACHER = "resnet50"

# The first arm is the baseline. A step without arms runs the whole study, and judges its claims.
STEPS = [
    ("prioritization", ["max-entropy", "random", "equal-cost"]),
    ("curriculum", ["standard", "easy-first", "hard-first"]),
    ("prioritization", ["standard", "max-entropy", "mixup-max-entropy", "random", "equal-cost"]),
    ("curriculum", []),
    ("prioritization", []),
]


def read_study(name: str, arms: list[str], resnets: bool) -> dict:
    spec = tomllib.loads((HERE / f"{name}-full.toml").read_text())
    if resnets:
        spec["options"]["model"] = RESNETS[name]
        if "teacher" in spec["arms"]:
            spec["arms"]["teacher"]["model"] = RESNET_TEACHER
    if not arms:
        return spec
    return spec | {"arms": {a: spec["arms"][a] for a in arms}, "baseline": arms[0], "claims": {}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar")
    parser.add_argument("--resnets", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--recorded", action="store_true")
    parser.add_argument("--only", choices=RESNETS)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/findings"))
    parser.add_argument("--records", type=Path, default=record.RECORDS)
    given = parser.parse_args()
    # On a GPU the curriculum study's arms are the ones that finish soon.
    steps = sorted(STEPS, key=lambda step: step[0]) if given.resnets else STEPS
    for name, arms in steps:
        if given.only not in (None, name):
            continue
        out = given.out / f"{name}-{'resnet' if given.resnets else 'full'}"
        spec = read_study(name, arms, given.resnets)
        spec["options"]["compile"] = given.compile
        record.restore(out, given.records)
        if given.recorded:
            plan, folder = prepare(spec, given.cifar, out, {})
            if all(folder.outcome(run.key) for run in plan.runs):
                folder.begin(manifest(plan))
            continue
        try:
            found = surefoot.study(spec, data=given.cifar, out=out, workers=given.workers)
            print(found, flush=True)
        finally:
            record.keep(out, given.records, given.cifar)


if __name__ == "__main__":
    main()

"""How often a study calls an arm better or worse where no arm differs, by simulation.

python benchmarks/study_false_alarms.py
"""

import numpy as np

from surefoot.studies.inference import Blocks, verdict

TRIALS = 2000
# Each arm's sd, the baseline's first.
CASES = {
    "2 arms, equal noise": [1] * 2,
    "4 arms, equal noise": [1] * 4,
    "20 arms, equal noise": [1] * 20,
    "8 arms, sd from 1 to 2": np.linspace(1, 2, 8),
    "8 arms, one with 5 times the sd": [1] * 7 + [5],
    "4 arms, one with 5 times the sd": [1] * 3 + [5],
    "8 arms, the baseline with 5 times the sd": [5] + [1] * 7,
}


def alarms(sds, seeds, random, gain=0):
    """For one simulated question, whether each arm is called better or worse."""
    table = random.normal(size=seeds) + random.normal(size=(len(sds), seeds)) * np.c_[sds]
    table[1] += gain
    blocks = Blocks({str(arm): dict(enumerate(row)) for arm, row in enumerate(table.tolist())})
    estimates = [blocks.difference(str(arm), "0") for arm in range(1, len(sds))]
    return [verdict(e.interval(len(estimates)), 0, True) != "unclear" for e in estimates]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    print("| question | 3 seeds | 5 seeds |\n|---|---|---|")
    for name, sds in CASES.items():
        rates = [np.mean([any(alarms(sds, n, random)) for _ in range(TRIALS)]) for n in (3, 5)]
        print(f"| {name} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)
    found = [np.mean([alarms([1] * 8, n, random, 4)[0] for _ in range(TRIALS)]) for n in (3, 5)]
    print(f"Among 8 arms, a real gain of 4 sd is found in {found[0]:.0%} and {found[1]:.0%}.")

"""How often the intervals from checks hold, and what the checks are worth, over fresh draws.

    python benchmarks/check_intervals.py DATA_FOLDER [--draws 200] [--cases as-given useless]

The rows are drawn as by `review --aim estimate`, and estimated as by `estimate`, after 50, 100, 200
and 300 checks. Whoever stops when pleased stops at the first look that shows fewer wrong labels
than there are. PPI++ has 300 even draws and the labels. The same command resumes.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from real_sets import SETS, Log, RealSet

import surefoot
from surefoot.data.check_files import AGAIN, Line
from surefoot.names import Names
from surefoot.progress import Progress
from surefoot.runs.aims import ESTIMATE, Aim, Asker
from surefoot.runs.subject import Subject, opened

BATCHES = (50, 50, 100, 100)
CASES = ("as-given", "rare-class", "useless")


def frame_of(real: RealSet, case: str) -> pd.DataFrame:
    frame = real.train
    if case == "useless":
        return frame.assign(label=np.random.default_rng(0).permutation(frame.label))
    return real.with_rare_class if case == "rare-class" else frame


def answered(rows, batch, true):
    lines, repeats = dict(rows.checked.lines), rows.checked.repeats
    for row, drawn, chance in zip(batch.rows.tolist(), batch.drawn, batch.chances, strict=True):
        line = Line(int(true[row]), drawn, chance=chance)
        if drawn == AGAIN:
            repeats += ((row, line),)
        else:
            lines[row] = line
    given = {row: int(rows.labels[row]) for row in lines}
    checked = replace(rows.checked, lines=lines, repeats=repeats, then_given=given)
    return replace(rows, checked=checked)


def holds(share, truth: float) -> bool:
    return bool(share.interval[0] <= truth <= share.interval[1])


def one_draw(rows, labeller, true, seed: int) -> dict:
    asker, looks = Asker(Aim(ESTIMATE), rows, labeller, seed), []
    right, shares = (rows.labels == true).mean(), np.bincount(true) / len(true)
    for count in BATCHES:
        asker = replace(asker, rows=answered(asker.rows, asker.next(count), true))
        sample = asker.rows.check_sample().knowing(asker.estimate)
        looks.append(sample.share(rows.labels))
    found = [sample.share(code) for code in range(len(shares))]
    rarest = int(np.where(shares > 0, shares, 1).argmin())
    pleased = next((look for look in looks if look.interval[0] > right), looks[-1])
    return {
        "wrong holds": holds(looks[-1], right),
        "holds at 50": holds(looks[0], right),
        "holds when pleased": holds(pleased, right),
        "classes hold": np.mean([*map(holds, found, shares)]),
        "rarest holds": holds(found[rarest], shares[rarest]),
        "width": np.ptp(looks[-1].interval),
        "spread": shares @ (1 - shares),
        "error": np.sum(([share.value for share in found] - shares) ** 2),
        "ppi error": ppi_error(rows.labels, true, seed),
        "claimed worth": sample.worth(len(shares)),
    }


def ppi_error(given, true, seed: int) -> float:
    from ppi_py import ppi_mean_pointestimate

    drawn, rest = np.split(np.random.default_rng(seed).permutation(len(true)), [sum(BATCHES)])
    error = 0.0
    for code in np.unique(true):
        is_true, is_given = 1.0 * (true == code), 1.0 * (given == code)
        lam = None if is_given[drawn].any() else 0
        found = ppi_mean_pointestimate(is_true[drawn], is_given[drawn], is_given[rest], lam=lam)
        error += float(np.ravel(found)[0] - is_true.mean()) ** 2
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="*", default=SETS)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--draws", type=int, default=200, help="of each set and case")
    parser.add_argument("--out", type=Path, default=Path("runs/check-intervals"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    log = Log(given.out)
    for case in given.cases:
        for real in (RealSet(given.folder / name) for name in given.sets):
            frame, classes = frame_of(real, case), given.out / "classes.txt"
            classes.write_text("\n".join(np.union1d(real.truth, frame.label)))
            frame.to_csv(data := given.out / "data.csv")
            with opened(Subject.of(data, None, {"classes": classes}), {}, Progress()) as found:
                true = real.truth[found.rows.ids.astype(int)].to_numpy(str)
                draw = partial(one_draw, *found[:2], Names(found.rows.classes).codes(true))
                for seed in range(given.draws):
                    log.once(partial(draw, seed), set=real.name, case=case, seed=seed)
    grouped = pd.DataFrame(log.results).drop(columns="seed").groupby(["case", "set"])
    table = grouped.mean().assign(draws=grouped.size())
    spread = table.pop("spread")
    table["worth"], table["ppi worth"] = (
        spread / table.pop("error"),
        spread / table.pop("ppi error"),
    )
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()

"""The preset `selection-methods` as it stands, for the tables in docs/findings.md.

    python benchmarks/findings/selection.py CIFAR10

cifar10_human_labels.csv must lie beside that folder. Stop it at any time: runs that are in records/
are not trained again, and new ones are added there. To train them all anew, give `--records` an
empty folder.
"""

import argparse
from pathlib import Path

import record

import surefoot

PRESET = "selection-methods"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--records", type=Path, default=record.RECORDS)
    given = parser.parse_args()
    out = given.out / PRESET
    record.restore(out, given.records)
    try:
        print(surefoot.study(PRESET, data=given.cifar, out=out, workers=given.workers))
    finally:
        record.keep(out, given.records, given.cifar)


if __name__ == "__main__":
    main()

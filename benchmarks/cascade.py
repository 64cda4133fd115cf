"""What the cascade saves and costs on test texts, beside the whole blend and a plain encoder loop.

    python benchmarks/cascade.py DATA_FOLDER [--sets banking77 ...] [--out FOLDER]

The runs train on true labels. Times are for 3,000 texts, with the model loaded.
"""

import argparse
import timeit
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import transformers
from real_sets import Log, RealSet

import surefoot
from surefoot.models.predictor import stacked

TIMED = 3000


def plain_seconds(name: str, texts: list[str]) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)

    @torch.no_grad()
    def encode() -> None:
        for start in range(0, len(texts), 32):
            some = texts[start : start + 32]
            batch = tokenizer(some, padding=True, truncation=True, return_tensors="pt")
            model(**batch).last_hidden_state.mean(dim=1)

    return timeit.timeit(encode, number=1)


def measure(real: RealSet, out: Path) -> dict:
    data, texts = real.train[["text"]].assign(label=real.truth), real.test[["text"]]
    run = surefoot.train(data, out=out / real.name, progress=False)
    shipped, encoder = surefoot.load(run), run.to_dict()["options"]["encoder"]
    whole = replace(shipped, model=replace(shipped.model, cascade=None))
    name = encoder.removeprefix("hf:").split("@")[0]
    found = {"encoder": name, "plain seconds": plain_seconds(name, [*texts.text[:TIMED]])}
    tables = {}
    for arm, model in (("cascade", shipped), ("whole", whole)):
        table = tables[arm] = model.decide(texts)
        found[f"{arm} accuracy"] = (table.prediction == real.test.label).mean()
        found[f"{arm} seconds"] = timeit.timeit(partial(model.decide, texts[:TIMED]), number=1)
    blocks = shipped.blocks(texts, lambda inputs, _: {"skipped": shipped.model.skips(inputs)})
    found["encoded"] = 1 - stacked([own for _, own in blocks])["skipped"].mean()
    if (off_topic := real.folder / "out_of_scope.csv").exists():
        found["false alarms"] = tables["cascade"].unfamiliar.mean()
        found["caught"] = shipped.decide(pd.read_csv(off_topic)[["text"]]).unfamiliar.mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=("banking77", "clinc150", "noisy/news"))
    parser.add_argument("--out", type=Path, default=Path("runs/cascade"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", surefoot.SurefootWarning)
    log = Log(given.out)
    for real in (RealSet(given.folder / name) for name in given.sets):
        log.once(partial(measure, real, given.out), set=real.name)
    print(pd.DataFrame(log.results).set_index("set").T.to_string())


if __name__ == "__main__":
    main()

"""Pretrained features beside a plain, well-batched Transformers loop, and what int8 costs.

    python benchmarks/features.py DATA [--label-column NAME] [--samples 64] [--repeats 3]
    python benchmarks/features.py DATA --runtimes onnxruntime openvino
    python benchmarks/features.py DATA --accuracy

DATA is photos or text. The contenders take turns, each in a process of its own, after a turn that
loads the model. With one thread, as by OMP_NUM_THREADS=1, CPU time is counted, which other work
on the machine disturbs less. `--runtimes` also gives Surefoot's batches to those packages.
"""

import argparse
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import feature_runtimes
import numpy as np
import torch
import transformers
from PIL import Image
from plain_loops import DEVICE, clock
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from surefoot.data.readers.sources import read_corpus
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained
from surefoot.learners.network.machine import using_machine
from surefoot.learners.options import NetworkOptions
from surefoot.recipe.options import Options

MODELS = {"images": "facebook/dinov2-small", "text": "sentence-transformers/all-MiniLM-L6-v2"}
BATCH = 32


@functools.cache
def plain_model(kind):
    folder = pin(MODELS[kind]).folder
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(folder).eval().to(DEVICE)
    if kind == "text":
        return model, transformers.AutoTokenizer.from_pretrained(folder)
    return model, transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")


@torch.inference_mode()
def plain_loop(kind, columns, raw):
    """Batches of 32, and texts sorted by length, as in Sentence Transformers."""
    model, prepare = plain_model(kind)
    samples = sorted(raw.texts(columns), key=len) if kind == "text" else raw.files
    for start in range(0, len(samples), BATCH):
        some = samples[start : start + BATCH]
        if kind == "text":
            batch = prepare(
                some, padding=True, truncation=True, max_length=256, return_tensors="pt"
            ).to(DEVICE)
            mask = batch["attention_mask"][..., None]
            ((model(**batch).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1)).cpu()
        else:
            batch = prepare([Image.open(f).convert("RGB") for f in some], return_tensors="pt")
            model(**batch.to(DEVICE)).pooler_output.cpu()


@functools.cache
def encoder(kind, columns, int8):
    made = Pretrained.for_training(pin(MODELS[kind]), True, columns, None, None, int8)
    made.use_device(DEVICE)
    return made


def surefoot_loop(int8, kind, columns, raw):
    with using_machine(NetworkOptions()):
        for block in raw.blocks(encoder(kind, columns, int8).block):
            encoder(kind, columns, int8).encode(block)


def runtime_loop(name, kind, columns, raw):
    made = encoder(kind, columns, False)
    if "_cpu_backbone" not in vars(made):
        made.probe()
        example = torch.from_numpy(made.preprocess(raw))
        made._cpu_backbone = feature_runtimes.InRuntime(name, made.backbone, example)
    surefoot_loop(False, kind, columns, raw)


def seconds(contender, *arguments):
    began = clock()
    contender(*arguments)
    return clock() - began


def speed(corpus, samples, repeats, runtimes):
    rows = np.random.default_rng(0).permutation(len(corpus.train.ids))[:samples]
    given, raw = (corpus.kind, corpus.columns.texts), corpus.train.raw.take(rows)
    contenders = {
        "plain loop": plain_loop,
        "Surefoot": functools.partial(surefoot_loop, False),
    }
    if DEVICE == "cpu":
        contenders["with int8"] = functools.partial(surefoot_loop, True)
    contenders |= {name: functools.partial(runtime_loop, name) for name in runtimes}
    spawn = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, spawn) for name in contenders}

    def turn(name, raw):
        return processes[name].submit(seconds, contenders[name], *given, raw).result()

    # A GPU also tunes its kernels to each shape that it meets.
    for name in contenders:
        turn(name, raw.take(np.arange(4)) if DEVICE == "cpu" else raw)
    took = np.array([[turn(name, raw) for name in contenders] for _ in range(repeats)]).T
    for name, own in zip(contenders, took, strict=True):
        gains = took[0] / own
        print(
            f"{name:12}{len(rows) / np.median(own):8.1f} samples/s {np.median(gains):6.2f}× "
            f"({gains.min():.2f} to {gains.max():.2f})"
        )


def features_of(corpus, part, int8):
    made = encoder(corpus.kind, corpus.columns.texts, int8)
    return np.concatenate([made.encode(block) for block in part.raw.blocks(made.block)])


def accuracy(corpus):
    """Logistic regression, cross-validated on the test split if there is one, on equal folds."""
    part = corpus.test or corpus.train
    with using_machine(NetworkOptions()):
        both = [features_of(corpus, part, int8) for int8 in (False, True)]
    right, repeats = np.zeros((2, len(part.labels))), 3
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
    for train, held in folds.split(part.labels, part.labels):
        for features, own in zip(both, right, strict=True):
            head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500))
            head.fit(features[train], part.labels[train])
            own[held] += (head.predict(features[held]) == part.labels[held]) / repeats
    change = 100 * (right[1] - right[0])
    error = np.linalg.norm(both[1] - both[0]) / np.linalg.norm(both[0] - both[0].mean(axis=0))
    print(
        f"{len(change):,} samples: {right[0].mean():.2%} in fp32. int8 moves the features by "
        f"{error:.1%} of their spread, and accuracy by {change.mean():+.2f} ± "
        f"{1.96 * change.std() / len(change) ** 0.5:.2f} points."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--label-column")
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--runtimes", nargs="+", default=[], choices=feature_runtimes.RUNTIMES)
    parser.add_argument("--accuracy", action="store_true")
    arguments = parser.parse_args()
    corpus = read_corpus(arguments.data, Options(label_column=arguments.label_column))
    if arguments.accuracy:
        accuracy(corpus)
    else:
        speed(corpus, arguments.samples, arguments.repeats, arguments.runtimes)


if __name__ == "__main__":
    main()

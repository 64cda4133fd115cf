"""Training throughput beside a plain PyTorch loop: the same model and data, in one run.

    python benchmarks/training.py DATA [--model small] [--samples 6400] [--repeats 5]

Each contender has a process of its own, because Surefoot tunes its process's allocator. They take
turns, so that a change in the machine's load falls on both.
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import torch
from torch.utils.data import DataLoader, Dataset

from surefoot.models.networks import BUILT_IN
from surefoot.recipe.resolve import request
from surefoot.selection.selector import Selector
from surefoot.training.job import prepare
from surefoot.training.loop import train_rounds
from surefoot.training.machine import using_machine
from surefoot.training.trainer import Trainer


class PerImageAugmentation(Dataset):
    """Pad, crop, flip and normalize, an image at a time."""

    def __init__(self, samples):
        self.images = torch.from_numpy(samples.part.inputs[samples.rows]).permute(0, 3, 1, 2)
        self.labels = samples.labels.tolist()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        _, height, width = self.images[index].shape
        down, right = torch.randint(9, (2,)).tolist()
        image = torch.nn.functional.pad(self.images[index], (4, 4, 4, 4))
        image = image[:, down : down + height, right : right + width]
        if torch.rand(1) < 0.5:
            image = image.flip(2)
        return (image.float() / 255 - 0.47) / 0.25, self.labels[index]


def plain_loop(job):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    images = PerImageAugmentation(job.data.train)
    model = BUILT_IN[job.options.model](images[0][0].shape, len(job.data.classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    began, total = time.perf_counter(), 0.0
    for inputs, labels in DataLoader(images, job.options.batch_size, shuffle=True):
        loss = torch.nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return time.perf_counter() - began


def surefoot_loop(job):
    with using_machine(job.options) as machine:
        trainer = Trainer(job.data.train, len(job.data.classes), job.options, machine)
        began = time.perf_counter()
        list(train_rounds(trainer, Selector(job.data.train.labels, job.options), lambda: None))
        return time.perf_counter() - began


def prepared(arguments):
    given = {"model": arguments.model, "train_size": arguments.samples, "epochs": 1}
    return prepare(arguments.data, request("standard", given))


def images_a_second(contender, arguments):
    return arguments.samples / contender(prepared(arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--model", default="small", choices=BUILT_IN)
    parser.add_argument("--samples", type=int, default=6400)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    with using_machine(prepared(arguments).options) as machine:
        print(machine.to_dict())
    rates = {plain_loop: [], surefoot_loop: []}
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {c: stack.enter_context(ProcessPoolExecutor(1, spawn)) for c in rates}
        for _ in range(arguments.repeats + 1):
            for contender, process in processes.items():
                rates[contender].append(
                    process.submit(images_a_second, contender, arguments).result()
                )
    plain = statistics.median(rates[plain_loop][1:])
    for contender, (_warm_up, *found) in rates.items():
        median = statistics.median(found)
        print(
            f"{contender.__name__:14} {median:8,.0f} images/s "
            f"({min(found):,.0f} to {max(found):,.0f})  {median / plain:.2f}×"
        )


if __name__ == "__main__":
    main()

"""What the Sampler costs: beside a step of `small`, and to choose among 10 million samples.

Usage: python benchmarks/sampler.py [--samples N] [--clock cpu]
"""

import argparse
import statistics
import time
import tracemalloc

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

import surefoot
from surefoot.learners.network.architectures import small

BATCH, CLASSES = 128, 10


def step_of_small(clock):
    model = small((3, 32, 32), CLASSES).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    x = torch.randn(BATCH, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    y, seconds = torch.randint(CLASSES, (BATCH,)), []
    for _ in range(15):
        began = clock()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        seconds.append(clock() - began)
    return statistics.median(seconds[3:])


def loading(clock):
    """Seconds a batch without a model, whose noise would hide the difference; pools included."""
    labels, logits = torch.randint(CLASSES, (45_000,)), torch.randn(BATCH, CLASSES)
    data = TensorDataset(torch.zeros(len(labels), 1), labels)

    def stock():
        return sum(1 for _ in range(2) for _ in DataLoader(data, BATCH, shuffle=True))

    def selected():
        sampler = surefoot.Sampler(labels, recipe="max-entropy", rounds=5, warmup=1, stratify=True)
        for _ in sampler.rounds():
            for indices, _ in DataLoader(sampler.indexed(data), batch_sampler=sampler):
                sampler.observe(indices, logits[: len(indices)])
        return sampler.total_steps

    def timed(loop):
        began = clock()
        batches = loop()
        return (clock() - began) / batches

    pairs = [(timed(stock), timed(selected)) for _ in range(5)]
    return [statistics.median(column) for column in zip(*pairs, strict=True)]


def choosing(samples, classes, keep, clock):
    """The seconds of a round's `set_epoch`, and the peak of all that the sampler allocates."""
    random = np.random.default_rng(0)
    labels, scores = random.integers(classes, size=samples), random.random(samples)
    given = {"recipe": "curriculum", "pacing": "constant", "keep": keep, "rounds": 3}
    tracemalloc.start()
    sampler = surefoot.Sampler(labels, score=scores, **given)
    sampler.set_epoch(0)
    sampler.set_epoch(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    began = clock()
    sampler.set_epoch(2)
    return clock() - began, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10_000_000)
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    arguments = parser.parse_args()
    clock = time.perf_counter if arguments.clock == "wall" else time.process_time

    step, (stock, selected) = step_of_small(clock), loading(clock)
    print(f"A step of small, batch {BATCH}, {torch.get_num_threads()} threads: {step * 1e3:.1f} ms")
    print(f"A batch from a shuffled DataLoader: {stock * 1e3:.3f} ms")
    print(f"A batch from the Sampler, observed: {selected * 1e3:.3f} ms")
    print(f"The Sampler adds {(selected - stock) / step:.2%} to a step")
    for classes, keep in ((10, 0.3), (1000, 0.3), (1000, 0.9)):
        seconds, peak = choosing(arguments.samples, classes, keep, clock)
        print(
            f"A stratified pool of {keep:.0%} of {arguments.samples:,} samples in {classes:,} "
            f"classes: {seconds:.2f} s, {peak / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    main()

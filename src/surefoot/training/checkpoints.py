"""All the state of an unfinished run, in one file so that it is never half of two rounds."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from surefoot.calibration.noise import NoiseAware as Noise
from surefoot.models.tensor_files import read_tensors, write_tensors
from surefoot.selection.selector import Selector
from surefoot.training.journal import Journal
from surefoot.training.trainer import Trainer


def save_checkpoint(path: Path, trainer: Trainer, selector: Selector, journal: Journal) -> None:
    selection = {name: torch.from_numpy(array) for name, array in selector.state_dict().items()}
    groups = {**trainer.state_dict(), **journal.state_dict(), "selector": selection}
    tensors = {
        f"{group}/{name}": tensor
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    write_tensors(path, tensors, {"history": journal.history, "noise": asdict(trainer.noise)})


def load_checkpoint(path: Path, trainer: Trainer, selector: Selector, journal: Journal) -> None:
    tensors, about = read_tensors(path, "Delete that file to train this run from the start.")
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        group, name = key.split("/", 1)
        groups[group][name] = tensor
    trainer.load_state_dict(groups)
    journal.load_state_dict(groups)
    journal.history = about["history"]
    trainer.noise = Noise(**about.get("noise", {}))
    selector.expect(trainer.noise)
    selector.load_state_dict({name: tensor.numpy() for name, tensor in groups["selector"].items()})

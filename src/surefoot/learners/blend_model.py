"""A fitted blend: the sum of its members' logits."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.learners.cascade import Cascade
from surefoot.learners.learner import Model

FINE_TUNED = "fine-tuned"


@dataclass(frozen=True)
class Weighted:
    """A fitted member, with the columns that it reads and the factor of its logits."""

    kind: str
    model: Model
    columns: tuple[int | None, int | None]
    takes_terms: bool
    """Or tokens: positions in a vocabulary."""
    factor: float

    def inputs(self, whole: Array) -> Array:
        own = whole[:, slice(*self.columns)]
        return own.astype(np.int32) if self.takes_terms else own


@dataclass(frozen=True)
class BlendModel:
    block: ClassVar[int] = 2048
    sample_shape: tuple[int, ...]
    members: list[Weighted]
    cascade: Cascade | None = None
    """If there is one, the first member is the one on terms."""

    def logits(self, inputs: Array) -> Floats:
        first, *others = self.members
        logits = first.model.logits(own := first.inputs(inputs))
        total: Any = np.float32(first.factor) * logits
        rows: Any = slice(None)
        if self.cascade:
            rows = ~self.cascade.is_sure(own, logits)
            total[~rows] = self.cascade.factor * logits[~rows]
        for member in others if len(rest := inputs[rows]) else ():
            total[rows] += np.float32(member.factor) * member.model.logits(member.inputs(rest))
        return np.asarray(total)

    def skips(self, inputs: Array) -> Array:
        """The samples whose pretrained features it never reads. Their terms alone tell that."""
        if not self.cascade:
            return np.zeros(len(inputs), bool)
        terms = self.members[0].inputs(inputs)
        return self.cascade.is_sure(terms, self.members[0].model.logits(terms))

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        arrays, members = dict[str, Array](), []
        for index, member in enumerate(self.members):
            own, about = member.model.stored()
            arrays |= {f"{index}/{name}": array for name, array in own.items()}
            about |= {"sample_shape": member.model.sample_shape}
            if name := getattr(member.model, "name", None):  # a network's
                about["model"] = name
            members.append(vars(member) | {"model": about})
        return arrays, {"members": members, "cascade": self.cascade and asdict(self.cascade)}

    def statistics(self) -> tuple[Floats, Floats]:
        return self.members[0].model.statistics()

    def in_torch(self) -> Callable[[Any], Any]:
        import torch

        members, cascade = self.members, self.cascade
        functions = [member.model.in_torch() for member in members]

        class Sum(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                modules = [f for f in functions if isinstance(f, torch.nn.Module)]
                self.networks = torch.nn.ModuleList(modules)

            def forward(self, inputs: torch.Tensor, tokens: torch.Tensor | None = None) -> Any:
                """The `tokens` have less padding than those among the inputs."""
                logits = []
                for member, function in zip(members, functions, strict=True):
                    own = inputs[:, slice(*member.columns)]
                    own = own.int() if member.takes_terms else own
                    logits.append(function(tokens if member.kind == FINE_TUNED else own))
                total: Any = sum(m.factor * own for m, own in zip(members, logits, strict=True))
                if cascade:
                    return torch.where(
                        self.skips(inputs)[:, None], cascade.factor * logits[0], total
                    )
                return total

            def skips(self, inputs: torch.Tensor) -> Any:
                terms = inputs[:, slice(*members[0].columns)].int()
                return cascade and cascade.is_sure_in_torch(terms, functions[0](terms))

        return Sum()

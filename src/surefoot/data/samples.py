"""What a learner is given: some rows with their targets, and splits of those."""

from dataclasses import dataclass, replace

from surefoot.arrays import Array, Integers
from surefoot.data.parts import Part
from surefoot.data.splits import Fold
from surefoot.labels.targets import Targets
from surefoot.selection.scores import ScoreTable


@dataclass(frozen=True)
class Samples:
    """Some rows of a part. Its inputs are shared, never copied."""

    part: Part
    rows: Integers
    targets: Targets

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> Integers:
        return self.targets.labels

    @property
    def ids(self) -> Array:
        return self.part.ids[self.rows]

    @property
    def groups(self) -> Array | None:
        groups = self.part.tied_groups
        return None if groups is None else groups[self.rows]

    def take(self, which: Array) -> "Samples":
        return Samples(self.part, self.rows[which], self.targets.take(which))

    def split(self, fold: Fold) -> "Split":
        return Split(self.take(~fold.is_hidden), self.take(fold.is_held), fold.seed)


@dataclass(frozen=True)
class Split:
    """One model's training samples, and the samples that it then predicts."""

    train: Samples
    held: Samples
    seed: int
    validation: Samples | None = None
    """By which a network picks its round."""
    scores: ScoreTable | None = None
    """The training samples' difficulties, where those are known beforehand."""

    def on(self, part: Part) -> "Split":
        """The same rows, with other inputs."""
        train, held = (replace(own, part=part) for own in (self.train, self.held))
        return Split(train, held, self.seed)

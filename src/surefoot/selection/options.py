"""The options that set the training budget and choose each round's samples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from surefoot.options.declaring import (
    CALIBRATION,
    MODEL,
    SELECTION,
    Accepts,
    Doc,
    IdleRule,
    Seeded,
)
from surefoot.options.plugins import Plugin
from surefoot.selection.pacing import PACINGS, SETTINGS, pacing_settings
from surefoot.selection.policies import POLICIES
from surefoot.selection.scores import SCORES

_SCORES_ARE_FIXED = (
    "with scores that are fixed beforehand. Drop it, or score with a model: `score=entropy`, "
    "`score=loss` or `score=margin`."
)


class SelectionOptions(Seeded):
    epochs: Annotated[
        float | None,
        Field(gt=0, le=1e6),
        Doc(MODEL, "The budget, as the steps of this many passes over all training data."),
    ] = None
    rounds: Annotated[
        int | None,
        Field(ge=1, le=1_000_000),
        Doc(MODEL, "The budget, as this many pools, whatever they cost."),
    ] = None
    batch_size: Annotated[int, Field(ge=1), Doc(MODEL, "Samples a step.")] = 128
    score: Annotated[
        str | Path | Plugin,
        Accepts(("cscore", *SCORES), function=True, path=True),
        Doc(SELECTION, "How a sample's difficulty is measured, or a file of difficulties."),
    ] = "cscore"
    order: Annotated[
        str,
        Accepts(POLICIES),
        Doc(SELECTION, "Which samples go first. weighted draws by score, and reweights the loss."),
    ] = "none"
    pacing: Annotated[
        str | Plugin,
        Accepts(PACINGS, function=True),
        Doc(SELECTION, "How the pool's size follows the budget; with trusted, the label noise."),
    ] = "linear"
    reach: Annotated[
        float,
        Field(gt=0),
        Doc(SELECTION, "The share of the budget after which all data is used; above 1, never."),
    ] = 0.8
    start: Annotated[
        float, Field(ge=0, le=1), Doc(SELECTION, "The share of the data in the first pool.")
    ] = 0.2
    keep: Annotated[
        float,
        Field(gt=0, le=1),
        Doc(SELECTION, "A constant pool's share of the data; a trusted one's, of right labels."),
    ] = 0.3
    warmup: Annotated[
        int, Field(ge=0), Doc(SELECTION, "Rounds on all data, at the start.", is_switch=True)
    ] = 0
    stratify: Annotated[
        bool, Doc(SELECTION, "Keep the classes' shares in every pool.", is_switch=True)
    ] = False
    refresh: Annotated[
        str,
        Accepts(("stale", "fresh")),
        Doc(SELECTION, "Score from the training pass (free), or from a pass before each round."),
    ] = "stale"
    record_scores: Annotated[
        bool,
        Doc(
            SELECTION,
            "Keep each round's scores, so that this run can be a teacher.",
            is_switch=True,
        ),
    ] = False
    denoise: Annotated[
        bool, Doc(CALIBRATION, "Estimate the label noise on validation; correct the loss for it.")
    ] = False

    @property
    def ranks_by_score(self) -> bool:
        return POLICIES[self.order].reads_scores

    @property
    def paces_by_noise(self) -> bool:
        """Whether the pools' sizes are open until training has estimated the label noise."""
        return isinstance(self.pacing, str) and PACINGS[self.pacing].follows_noise

    @property
    def fits_noise(self) -> bool:
        """Whether training itself needs an estimate of the label noise."""
        return self.denoise or self.paces_by_noise

    @property
    def scores_with_model(self) -> bool:
        """Whether the score is a function of logits, be they this run's or a teacher's."""
        return self.score in SCORES or isinstance(self.score, Plugin)

    def idle_rules(self) -> Iterator[IdleRule]:
        if not POLICIES[self.order].selects:
            yield (
                ("pacing", *SETTINGS, "warmup", "stratify"),
                "with `order=none`, which trains on all data. Drop it, or select samples, as with "
                "`recipe=curriculum` or `recipe=max-entropy`.",
            )
        read = pacing_settings(self.pacing)
        unread = tuple(name for name in SETTINGS if name not in read)
        if isinstance(self.pacing, Plugin):
            cause = f"because the pacing {self.pacing.name} has no parameter of that name"
            yield unread, f"{cause}. Drop it, or add the parameter."
        else:
            cause = f"with `pacing={self.pacing}`, which reads `{'` and `'.join(read)}`"
            other = "linear" if read == ["keep"] else "constant"
            yield unread, f"{cause}. Drop it, or use `pacing={other}`."
        if not (self.ranks_by_score or self.record_scores):
            yield ("score", "refresh"), self._reads_no_score
        if not self.scores_with_model:
            yield ("refresh", "record_scores"), _SCORES_ARE_FIXED

    @property
    def _reads_no_score(self) -> str:
        return (
            f"with `order={self.order}`, which reads no score. Drop it, or use "
            "`order=easy-first` or `order=hard-first`."
        )


class TeacherOptions(SelectionOptions):
    teacher: Annotated[
        Path | None, Accepts(path=True), Doc(SELECTION, "A finished run that supplies the scores.")
    ] = None
    teacher_scores: Annotated[
        str,
        Accepts(("final", "recorded")),
        Doc(SELECTION, "Scores from the finished teacher, or those that it held round by round."),
    ] = "final"

    def idle_rules(self) -> Iterator[IdleRule]:
        own = ("teacher", "teacher_scores")
        if not self.ranks_by_score:
            yield own, self._reads_no_score
        if not self.scores_with_model:
            yield own, _SCORES_ARE_FIXED
        if self.teacher is None:
            yield own, "without a teacher. Drop it, or give `teacher`."
        else:
            yield ("refresh",), "with `teacher`, which supplies the scores. Drop one of them."

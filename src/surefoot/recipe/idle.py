"""Which options cannot take effect beside the others, and why."""

from collections.abc import Iterator

from surefoot.recipe.options import Options
from surefoot.recipe.plugins import Plugin, parameters

PACING_SETTINGS = ("reach", "start", "keep")
_POOL = ("pacing", *PACING_SETTINGS, "warmup", "stratify")
_CSCORE = ("cscore_folds", "cscore_repeats", "cscore_epochs", "cscore_model")
_TEACHER = ("teacher", "teacher_scores")

_Rule = tuple[tuple[str, ...], str]


def idle_options(options: Options) -> dict[str, str]:
    """Each idle option, with the end of the sentence "It has no effect ..." and then the fix."""
    reasons: dict[str, str] = {}
    for names, reason in (*_selection(options), *_scoring(options), *_training(options)):
        for name in names:
            reasons.setdefault(name, reason)
    return reasons


def pacing_settings(pacing: str | Plugin) -> list[str]:
    """The options that a pacing reads: for a user's function, those that it has as parameters."""
    if isinstance(pacing, Plugin):
        return [name for name in PACING_SETTINGS if name in parameters(pacing.function)]
    return ["keep"] if pacing in ("constant", "trusted") else ["reach", "start"]


def _selection(options: Options) -> Iterator[_Rule]:
    if options.order == "none":
        yield (
            _POOL,
            "with `order=none`, which trains on all data. Drop it, or select samples, as with "
            "`recipe=curriculum` or `recipe=max-entropy`.",
        )
    read = pacing_settings(options.pacing)
    unread = tuple(name for name in PACING_SETTINGS if name not in read)
    if isinstance(options.pacing, Plugin):
        yield (
            unread,
            f"because the pacing {options.pacing.name} has no parameter of that name. "
            "Drop it, or add the parameter.",
        )
    else:
        other = "linear" if read == ["keep"] else "constant"
        yield (
            unread,
            f"with `pacing={options.pacing}`, which reads {' and '.join(f'`{n}`' for n in read)}. "
            f"Drop it, or use `pacing={other}`.",
        )


def _scoring(options: Options) -> Iterator[_Rule]:
    if not options.ranks_by_score:
        yield (
            (*_TEACHER, *_CSCORE, *(() if options.record_scores else ("score", "refresh"))),
            f"with `order={options.order}`, which reads no score. Drop it, or use "
            "`order=easy-first` or `order=hard-first`.",
        )
    if options.score != "cscore":
        yield _CSCORE, "unless c-scores are computed. Drop it, or use `score=cscore`."
    if not options.scores_with_model:
        yield (
            ("refresh", "record_scores", *_TEACHER),
            "with scores that are fixed beforehand. Drop it, or score with a model: "
            "`score=entropy`, `score=loss` or `score=margin`.",
        )
    if options.teacher is None:
        yield _TEACHER, "without a teacher. Drop it, or give `teacher`."
    else:
        yield ("refresh",), "with `teacher`, which supplies the scores. Drop one of them."


def _training(options: Options) -> Iterator[_Rule]:
    if options.optimizer == "adamw":
        yield ("momentum",), "with `optimizer=adamw`. Drop it, or use `optimizer=sgd`."
    # Until the data has had its say, the model is not known.
    if options.pretrained is None and "model" in options.model_fields_set:
        yield ("finetune",), "on a model that is not pretrained. Drop it, or use `model=hf:NAME`."
    if options.pretrained is not None and not options.finetune:
        yield (
            ("augment", "shift"),
            "on a frozen pretrained model, whose features are cached. Drop it, or use `finetune`.",
        )
    if "augment" in options.model_fields_set and "crop" not in options.augment:
        yield ("shift",), "without random crops. Drop it, or use `augment=crop` on images."
    if options.recalibrate != "noise-aware":
        yield (
            ("probabilities",),
            f"with `recalibrate={options.recalibrate}`, which cannot tell the two apart. Drop it, "
            "or use `recalibrate=noise-aware`.",
        )
    if options.val is not None:
        yield ("val_fraction",), "with `val`, which is the validation data. Drop one of them."
    if options.label_noise == 0:
        yield ("noisy_validation",), "without label noise. Drop it, or give `label_noise`."
    if options.batch_size == 1:
        yield ("mixup",), "with `batch_size=1`, which leaves no pair to mix. Drop one of them."

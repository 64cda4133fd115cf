"""Whether a run's options can work on its data, and what the user should know of the defaults."""

from collections.abc import Iterator

import numpy as np

from surefoot.data.corpus import Corpus
from surefoot.data.dataset import Dataset
from surefoot.errors import InputError, listing
from surefoot.extras import install_hint, require_extra
from surefoot.learners.options import CONVOLUTIONAL
from surefoot.recipe.options import Options, neutral
from surefoot.recipe.resolve import Request, defaults_for
from surefoot.selection.schedule import Schedule
from surefoot.training.cost import needs_cscores

_SAMPLES = {"features": "rows of features", "table": "rows of a table", "text": "texts"}


def check_suits_data(options: Options, data: Dataset) -> None:
    corpus, samples = data.corpus, len(data.train)
    if corpus.kind != "images":
        for name in ("augment", "image_size"):
            if getattr(options, name) != neutral(name):
                raise InputError(f"`{name}` has no effect on data that is not images. Drop it.")
    _check_models(options, corpus)
    if corpus.mirrors is False and "flip" in options.augment:
        raise InputError(
            f"`augment={options.augment}` would mirror {corpus.name}, which changes what an image "
            "shows. Use `augment=crop` or `augment=none`."
        )
    if options.recalibrate == "platt" and len(data.classes) != 2:
        raise InputError(
            f"`recalibrate=platt` is for two classes, and the data has {len(data.classes):,}. Use "
            "`recalibrate=vector` or `recalibrate=temperature`."
        )
    if needs_cscores(options):
        check_folds(options, samples)
    if options.order == "weighted" and options.score == "margin":
        raise InputError(
            "`order=weighted` draws in proportion to the score, and `score=margin` is negative. "
            "Use `score=error`, or `order=hard-first`."
        )
    if len(np.unique(data.train.labels)) < 2:
        raise InputError("The training split holds one class only. Train on more samples.")
    Schedule(samples, options).check_selects()


def check_folds(options: Options, samples: int) -> None:
    if options.cscore_folds > samples:
        raise InputError(
            f"`cscore_folds={options.cscore_folds}` is more than the {samples:,} samples. Lower it."
        )


def notes_on_defaults(asked: Request, options: Options, corpus: Corpus) -> Iterator[str]:
    if not corpus.are_photos or "model" in asked.stated:
        return
    if not options.pretrained:
        yield (
            "These are photos, on which a pretrained model usually does far better than `model="
            f"small`. {install_hint('transformers')}"
        )
    else:
        yield (
            f"These are photos, so the model is the pretrained {options.pretrained}, fetched from "
            "Hugging Face on first use. `model=small` trains one from scratch."
        )


def _check_models(options: Options, corpus: Corpus) -> None:
    kind, default = corpus.kind, defaults_for(corpus)["model"]
    if options.pretrained:
        if kind not in ("images", "text"):
            beside = listing((*corpus.columns.numbers, *corpus.columns.categories))
            fix = f", or remove the columns beside the text: {beside}" * bool(corpus.columns.texts)
            raise InputError(
                f"`model={options.model}` takes images or text, and these samples are "
                f"{_SAMPLES[kind]}. Use `model=mlp`{fix}."
            )
        require_extra("transformers", "A pretrained model")
    for name in ("model", "cscore_model"):
        model = getattr(options, name)
        takes = "text" if model == "bag" else "images" if model in CONVOLUTIONAL else kind
        if takes != kind:
            raise InputError(
                f"`{name}={model}` takes {takes}, and these samples are "
                f"{_SAMPLES.get(kind, kind)}. Use `{name}={default}`"
                + (", or give samples × height × width." if kind == "features" else ".")
            )
    other = options.cscore_model
    reads_other_inputs = (
        options.finetune
        or (options.model == "bag") != (other == "bag")
        or (options.pretrained and other in CONVOLUTIONAL)
    )
    if other is not None and reads_other_inputs:
        raise InputError(
            f"`cscore_model={other}` cannot read the inputs of `model={options.model}`. Drop it, "
            "or write its scores with surefoot score and give that file as `score`."
        )

"""The options as keywords, for editors. `make docs` writes this file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict


class ReviewOptions(TypedDict, total=False):
    val: Any
    label_column: str | None
    group_column: str | None
    time_column: str | None
    keep_column: str | Sequence[str] | None
    ignore_column: str | Sequence[str] | None
    category_column: str | Sequence[str] | None
    confidence_column: str | None
    classes: Any
    missing_label: str | Sequence[str] | None
    image_root: str | Path | None
    encoding: str | None
    label_file: Any
    votes: Any
    unlabelled: Any
    val_fraction: float
    train_size: int | None
    image_size: int | None
    imbalance: float
    label_noise: float
    noisy_validation: bool
    model: Any
    encoder: str | None
    seed: int
    device: str
    threads: int | None
    precision: Literal["auto", "fp32", "bf16"]
    compile: bool


class ScoreOptions(ReviewOptions, total=False):
    checked: Any
    finetune: bool
    int8: bool
    epochs: float | None
    batch_size: int
    optimizer: Literal["sgd", "adamw", "muon"]
    lr: float
    lr_decay: Literal["cosine", "linear"]
    momentum: float
    weight_decay: float
    augment: Literal["none", "crop", "flip", "crop-flip"]
    shift: float
    alternate_flips: bool
    weight_average: float
    cscore_folds: int
    cscore_repeats: int


class TrainOptions(ScoreOptions, total=False):
    test: Any
    folds: int | None
    max_rows: int | None
    finetune_epochs: float | None
    rounds: int | None
    total_cost: float | None
    mirror_average: bool
    score: str | Path | Callable[..., Any]
    order: Any
    param: Any
    pacing: str | Callable[..., Any]
    reach: float
    start: float
    keep: float
    warmup: int
    stratify: bool
    refresh: Literal["stale", "fresh"]
    record_scores: bool
    cscore_epochs: float | None
    cscore_model: Any
    teacher: Any
    teacher_scores: Literal["final", "recorded"]
    label_smoothing: float
    relabel: bool
    denoise: bool
    mixup: float
    focal: float
    checkpoint: Literal["best", "likeliest", "last"]
    eval_every: int
    recalibrate: Literal["temperature", "vector", "platt", "isotonic", "noise-aware", "none"]
    probabilities: Literal["true-class", "given-label"]
    class_shares: Any

"""The report of `surefoot score`, and samples as pictures."""

import base64
import io
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from PIL import Image

from surefoot.arrays import Array
from surefoot.errors import counted, shortened
from surefoot.labels.scores import Scores
from surefoot.reports.document import Grid, KeyFigure, Opening, Report, Section, Step

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

Shown: TypeAlias = Array | Mapping[str, str]
"""A sample as people read it: an image, a row of numbers, or a table's cells by column."""

THUMBNAIL = 224
_DIFFICULTY = "Difficulty"
_MOST_SAMPLES, _FEWEST_SAMPLES = 120, 24
_MOST_COLUMNS, _MOST_CHARACTERS = 20, 400


def page_path(table: Path) -> Path:
    return table.with_suffix(".html")


def suspects_report(
    scores: Scores, table: Path | None = None, sample: Callable[[int], Shown] | None = None
) -> Report:
    """`sample` gives each of the worst samples, for the page."""
    about = scores.to_dict()
    basis = (
        f"The flags rest on {counted(scores.checks, 'check')}."
        if scores.checks
        else "Without checks, a mistake that is repeated on similar samples goes unseen: surefoot "
        "review chooses labels to check."
    )
    opening = Opening(
        [
            KeyFigure("Suspect", f"{about['suspects']:,}", meaning=f"of {about['n']:,} labels"),
            KeyFigure("Agreement", f"{about['agreement']:.1%}", meaning="with the suggested class"),
        ],
        f"{about['suspects']:,} of {about['n']:,} labels are suspect: {about['suspect_rate']:.1%}.",
        "unsure",
        ["A flag is a reason to look: a rare or ambiguous sample can earn one by itself.", basis],
        [
            Step(
                f"To correct a sample, open `{table.name}` and change its `label`, or write `drop` "
                "there. Then train with that file as `--label-file`."
                if table
                else "`to_frame()` lists the samples. Train with corrections as `label_file`."
            )
        ],
    )
    rows = [
        [
            entry["class"],
            *(f"{entry[key]:,}" for key in ("n", "suspects")),
            f"{entry['suspect_rate']:.1%}",
            entry["mostly_suggested"] or "–",
        ]
        for entry in sorted(about["classes"], key=lambda entry: -entry["suspect_rate"])
    ]
    by_class = Section(
        "Flags by class",
        figures=[_DIFFICULTY],
        grid=Grid(("class", "samples", "suspect", "share", "mostly taken for"), rows),
        note="A class with many flags, mostly taken for one other class, may overlap with it "
        "rather than be mislabelled.",
        in_terminal=True,
    )
    worst = [_worst(scores, sample)] if sample else []
    sections = [Section(cautions=scores.notes), *worst, by_class]
    return Report(f"Suspect labels in {scores.name}", opening, sections)


def scores_frame(scores: Scores) -> "pandas.DataFrame":
    import pandas

    columns = {"id": scores.ids, "label": scores.labels, "difficulty": scores.difficulty}
    columns |= {"suggested_label": scores.suggested_labels, "suspect": scores.suspect}
    return pandas.DataFrame(columns, scores.index)


def scores_figures(scores: Scores) -> "dict[str, Figure]":
    from surefoot.reports.figures import BLUE, ORANGE, new_figure, styled

    with styled():
        axes = (figure := new_figure()).subplots()
        kinds = [scores.difficulty[~scores.suspect], scores.difficulty[scores.suspect]]
        axes.hist(
            kinds,
            30,
            histtype="stepfilled",
            color=[BLUE, ORANGE],
            alpha=0.6,
            label=["other", "suspect"],
        )
        axes.legend()
        axes.set(title=_DIFFICULTY, xlabel="The label's loss", ylabel="Samples")
    return {_DIFFICULTY: figure}


def _worst(scores: Scores, sample: Callable[[int], Shown]) -> Section:
    count = np.clip(np.count_nonzero(scores.suspect), _FEWEST_SAMPLES, _MOST_SAMPLES)
    worst, pictures, rows, names = scores.worst_first()[:count], [], [], list[str]()
    for index in worst:
        id_, label, suggested = (
            a[index] for a in (scores.ids, scores.labels, scores.suggested_labels)
        )
        difficulty = f"{scores.difficulty[index]:.2f}" + "\nnot suspect" * (
            not scores.suspect[index]
        )
        if not isinstance(own := sample(index), Mapping):
            if own.ndim == 3:
                caption = f"labelled {label}\nlooks like {suggested}\nid {id_}\n"
                pictures.append((_picture(own), f"{caption}difficulty {difficulty}"))
                continue
            own = {f"x{column}": f"{value:g}" for column, value in enumerate(own.ravel())}
        names = [*own]
        cells = (shortened(" ".join(own[name].split()), _MOST_CHARACTERS) for name in names)
        rows.append([id_, label, suggested, difficulty, *islice(cells, _MOST_COLUMNS)])
    header = ["id", "label", "suggested", "difficulty", *names[:_MOST_COLUMNS]]
    return Section(
        f"The worst {len(worst)}",
        pictures=pictures,
        grid=Grid(header, rows, is_prose=True),
        note="As in the file, by how much likelier the suggested class is than the label. The "
        "difficulty is the label's loss."
        + f" {len(names) - _MOST_COLUMNS:,} more columns are not shown."
        * (len(names) > _MOST_COLUMNS),
    )


def as_picture(pixels: Array) -> Image.Image:
    """Values that do not span a byte's range, as digits' 0 to 16, are stretched."""
    pixels = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8 or (pixels.ndim == 2 and pixels.max() < 64):
        pixels = (255 * (pixels - pixels.min()).astype(float) / (np.ptp(pixels) or 1)).round()
    return Image.fromarray(pixels.astype(np.uint8))


def picture_file(pixels: Array, side: int) -> tuple[bytes, str]:
    """A file of at most that side, and its media type."""
    image = as_picture(pixels)
    image.thumbnail((side, side))
    stream, kind = io.BytesIO(), "png" if max(image.size) <= 64 else "jpeg"
    image.save(stream, kind, quality=85)
    return stream.getvalue(), f"image/{kind}"


def _picture(pixels: Array) -> str:
    """A data address."""
    content, kind = picture_file(pixels, THUMBNAIL)
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"

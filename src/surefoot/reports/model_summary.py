"""What a learner chose by itself, and how the saved model relates to its figures, in words."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from surefoot.data.corpus import Columns, as_tuples, roles_in_words
from surefoot.errors import listing
from surefoot.reports.document import Grid, Section


def on_strong_column(result: Mapping[str, Any]) -> Iterator[str]:
    if strong := result.get("strong_column"):
        name = shlex.quote(strong["column"])
        yield (
            f"The column {strong['column']!r} tells most labels by itself. Without it, a quick "
            f"model has an accuracy of {strong['accuracy_without']:.1%}. If it will not be known "
            f"when you predict, give --ignore-column {name}."
            + f" If new rows will have other values in it, give --group-column {name}."
            * (strong["column"] in result["data"]["columns"]["categories"])
        )


def model_facts(result: Mapping[str, Any]) -> Iterator[str]:
    options, chosen = result["options"], result.get("chosen", {})
    if roles := roles_in_words(Columns(**as_tuples(result["data"].get("columns", {})))):
        yield roles
    if "members" in chosen:
        kept = sorted((m for m in chosen["members"] if m["weight"]), key=lambda m: -m["weight"])
        yield f"The blend: {', '.join(_with_weight(member) for member in kept)}."
        if options.get("finetune_epochs") and not chosen["members"][-1]["weight"]:
            yield "Fine-tuning did not help on validation, so the saved model goes without it."
    if cascade := chosen.get("cascade"):
        yield f"Terms answer first, and {cascade['encoded']:.0%} of texts also need the encoder."
    if "penalty" in chosen:
        yield f"Cross-validation chose the penalty {chosen['penalty']:.3g}."
    if "rounds" in chosen:
        yield f"Cross-validation chose {chosen['rounds']:,} rounds of trees."
    if options.get("folds") and not (
        result["noise"].get("checked") or result["noise"].get("fresh")
    ):
        yield (
            f"The saved model trained on every sample. The {result['data']['validation']:,} "
            "validation predictions are from models that each left out a fold, and so are a "
            "little weaker."
        )
    if unjudged := [
        c["class"] for c in result["validation"].get("per_class", ()) if not c["count"]
    ]:
        yield (
            f"No validation sample is of {listing(map(repr, unjudged))}, so validation does not "
            "show how well the model does there."
        )
    if "class_shares" in options:
        yield (
            "The saved probabilities and the test figures assume the classes' shares that were "
            "stated. Validation is judged at its own."
        )


def members_section(result: Mapping[str, Any]) -> Section:
    members = [member for member in result.get("chosen", {}).get("members", ()) if "nll" in member]
    rows = [
        [
            member["name"],
            f"{member['weight']:.0%}" if member["weight"] else "left out",
            f"{member['accuracy']:.1%}",
            f"{member['nll']:.3f}",
        ]
        for member in sorted(members, key=lambda member: -member["weight"])
    ]
    return Section(
        "The blend's members",
        grid=Grid(("member", "weight", "accuracy", "NLL"), rows),
        note="Each was judged alone on samples that it did not train on, after temperature "
        "scaling. The figures are agreement with the training labels, as mended, and may be far "
        "above the true accuracy. A member that adds nothing is left out of the saved model.",
        level="minor",
    )


def _with_weight(member: Mapping[str, Any]) -> str:
    return f"{member['name']} {member['weight']:.0%}"

"""Writes the options as types that an editor can complete and check: `make docs`."""

from pathlib import Path

from surefoot.recipe.options import ALL_OPTIONS, Options, accepts
from surefoot.recipe.resolve import REVIEW_OPTIONS, SCORE_OPTIONS

MODULE = Path(__file__).parents[1] / "src/surefoot/recipe/keywords.py"
OPENING = '''"""The options as keywords, for editors. `make docs` writes this file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict'''
PLAIN = {int: "int", float: "float", bool: "bool", str: "str"}


def type_of(name: str) -> str:
    field, takes = Options.model_fields[name], accepts(name)
    plain = next((PLAIN[k] for k in PLAIN if field.annotation in (k, k | None)), "Any")
    if takes is None:
        kinds = ["str", "Sequence[str]"] if field.annotation == list[str] | None else [plain]
        kinds = ["Any"] if name == "class_shares" else kinds
    elif takes.convert or takes.arrays or takes.estimator or takes.check or name == "teacher":
        kinds = ["Any"]
    else:
        is_closed = not (takes.pattern or takes.path or takes.function or takes.pretrained)
        names = ", ".join(f'"{own}"' for own in takes.names)
        kinds = [f"Literal[{names}]" if is_closed else "str"]
        kinds += ["Path"] * takes.path + ["Callable[..., Any]"] * takes.function
    return " | ".join(kinds + ["None"] * (field.default is None and kinds != ["Any"]))


def module() -> str:
    classes = {
        "ReviewOptions(TypedDict, total=False)": REVIEW_OPTIONS,
        "ScoreOptions(ReviewOptions, total=False)": SCORE_OPTIONS,
        "TrainOptions(ScoreOptions, total=False)": ALL_OPTIONS,
    }
    blocks, inherited = [OPENING], []
    for head, names in classes.items():
        assert {*inherited} <= {*names}
        lines = [f"    {name}: {type_of(name)}" for name in names if name not in inherited]
        blocks.append("\n".join([f"class {head}:", *lines]))
        inherited = names
    return "\n\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    MODULE.write_text(module(), "utf-8")

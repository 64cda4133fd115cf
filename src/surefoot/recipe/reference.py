"""Each option in words, for `--help` and for docs/options.md."""

from dataclasses import dataclass

from surefoot.recipe.options import ALL_OPTIONS, Options, accepts, declared_default
from surefoot.recipe.resolve import builtin


@dataclass(frozen=True)
class Description:
    group: str
    help: str
    placeholder: str
    is_switch: bool


def describe(name: str) -> Description:
    kind, takes = Options.model_fields[name].annotation, accepts(name)
    choices, placeholder = "", "N" if kind in (int, int | None) else "X"
    if takes and takes.names:
        others = ["hf:NAME"] * takes.pretrained + ["a file"] * takes.path
        others += ["file.py:name"] * takes.function
        choices, placeholder = f"One of: {', '.join([*takes.names, *others])}.", "NAME"
    elif takes:
        placeholder = "PATH"
    elif kind == str | None or Options.doc(name).is_repeatable:
        placeholder = "NAME"
    about = Options.doc(name)
    text = " ".join(filter(None, (about.text, choices, _default(name), _default_of_auto(name))))
    return Description(about.heading, text, placeholder, kind is bool)


def _default(name: str) -> str:
    if "Default" in Options.doc(name).text:
        return ""
    if any(name in recipe for recipe in builtin()["recipes"].values()):
        return "Default: the recipe's."
    by_kind = {kind: values[name] for kind, values in builtin()["kinds"].items() if name in values}
    if len(set(by_kind.values())) > 1:
        return f"Default: {', '.join(f'{value} for {kind}' for kind, value in by_kind.items())}."
    value = next(iter(by_kind.values()), declared_default(name))
    return "" if value is None or value is False else f"Default: {value}."


def _default_of_auto(name: str) -> str:
    tables = builtin()["by-network"]["auto"]
    added = tables["convolutional"] | tables["convolutional-pair"]
    value = (builtin()["optimizers"][added["optimizer"]] | added).get(name)
    value = "on" if value is True else value
    return "" if value is None else f"Under auto, {value} for small and the ResNets."


def markdown() -> str:
    lines = [
        "# Options",
        "",
        "An option has one name: `--label-smoothing` on the command line is `label_smoothing` in",
        "Python and in a recipe file. One that cannot take effect beside the others is refused.",
        "Photos, pretrained models and small data have [defaults of their own](data.md#defaults).",
        "`make docs` writes this page from the options' declarations.",
    ]
    described = {name: describe(name) for name in ALL_OPTIONS}
    for group in dict.fromkeys(about.group for about in described.values()):
        lines += ["", f"## {group}", "", "| option | meaning |", "|---|---|"]
        lines += [
            f"| `{name}` | {about.help} |"
            for name, about in described.items()
            if about.group == group
        ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(markdown())

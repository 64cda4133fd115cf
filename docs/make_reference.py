"""Writes docs/reference.md from the docstrings of the public names: `make docs`.

It reads the source and imports only the metrics, so it is quick and needs no extra.
"""

import ast
import functools
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).with_name("reference.md")
SOURCE = Path(__file__).parents[1] / "src"
MODULES = (
    "surefoot",
    "surefoot.metrics",
    "surefoot.sklearn",
    "surefoot.integrations",
    "surefoot.integrations.lightning",
    "surefoot.integrations.transformers",
)
# Functions return these. Nobody imports or constructs them.
RETURNED = {
    "Audit": "surefoot.calibration.result",
    "Calibrator": "surefoot.files.calibrator_files",
    "Classifier": "surefoot.models.classifier",
    "Comparison": "surefoot.runs.comparing",
    "Estimate": "surefoot.runs.estimating",
    "Exported": "surefoot.models.exported",
    "Run": "surefoot.runs.run",
    "Scores": "surefoot.labels.scores",
    "Study": "surefoot.studies.api",
}
# These classes have further methods, which only the commands use.
ONLY_METHODS = {
    "Calibrator": ("apply", "save"),
    "Classifier": ("classes", "predict", "decide"),
    "Exported": ("classes", "predict", "decide"),
}
OWN_BASES = {"Predictor": "surefoot.models.predictor"}
# A subclass of one of these lists only the given methods. The others are the framework's hooks.
FRAMEWORK_BASES = {
    "Callback": (),
    "transformers.Trainer": (),
    "torch.optim.Optimizer": (),
    "nn.Module": ("forward",),
    "Metric": ("update", "forward", "compute", "reset"),
}
INTRODUCTION = """\
# Python reference

Every public function and class. `**options` are those of [Options](options.md), and the
[glossary](glossary.md) explains the terms. An example may use its own function or class,
`surefoot`, and `torch` or its `nn` without importing them.
Runs, audits, estimates, scores, studies, comparisons and models also have `tables()` and
`figures()`: see [In a notebook](notebook.md).
`make docs` writes this page from the docstrings."""

Definition = ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Entry:
    """A function, class, method or property."""

    name: str
    node: Definition
    is_member: bool = False
    is_returned: bool = False

    @property
    def sections(self) -> dict[str, str]:
        """The docstring by its numpydoc headings. What precedes them is under "Summary"."""
        docstring = ast.get_docstring(self.node) or ""
        if "_documented" in map(ast.unparse, self.node.decorator_list):
            docstring = pkgutil.resolve_name(self.name).__doc__
        summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
        headings, texts = ["Summary", *rest[::2]], [summary, *rest[1::2]]
        return {heading: text.strip() for heading, text in zip(headings, texts, strict=True)}

    @property
    def function(self) -> ast.FunctionDef | None:
        """What a user calls: of a class, its `__init__`. A property is not called."""
        if isinstance(self.node, ast.ClassDef):
            return None if self.is_returned else _definitions(self.node).get("__init__")
        is_property = any("property" in ast.unparse(d) for d in self.node.decorator_list)
        return None if is_property else self.node

    def members(self) -> list["Entry"]:
        if not isinstance(self.node, ast.ClassDef):
            return []
        methods = _definitions(self.node)
        for base in OWN_BASES.keys() & map(ast.unparse, self.node.bases):
            methods = _definitions(_find(OWN_BASES[base], base)) | methods
        listed = [name for name in ONLY_METHODS.get(self.name, methods) if not name.startswith("_")]
        listed = [name for name in listed if name != "figures"]  # as the introduction says
        for base in map(ast.unparse, self.node.bases):
            listed = [name for name in listed if name in FRAMEWORK_BASES.get(base, listed)]
        return [Entry(f"{self.node.name}.{n}", methods[n], is_member=True) for n in listed]


def public() -> dict[str, list[Entry]]:
    """The functions and classes, by the heading that they stand under."""
    found = {
        module: [
            Entry(f"{module}.{name}", _find(module, name))
            for name in sorted(exported(module), key=str.lower)
            if f"{module}.{name}" not in MODULES
        ]
        for module in MODULES
    }
    found["Returned objects"] = [
        Entry(name, _find(module, name), is_returned=True) for name, module in RETURNED.items()
    ]
    return found


def exported(module: str) -> set[str]:
    """The names in its `__all__`, and in `_HOMES` where it imports them on first use."""
    if module == "surefoot.metrics":
        return set(pkgutil.resolve_name(module).__all__)
    names = set()
    for node in _parsed(module).body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.List | ast.Dict):
            is_export = ast.unparse(node.targets[0]) in ("__all__", "_HOMES")
            names.update(ast.literal_eval(node.value) if is_export else ())
    return names


@functools.cache
def _parsed(module: str) -> ast.Module:
    path = SOURCE.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text("utf-8"))


def _definitions(parent: ast.Module | ast.ClassDef) -> dict[str, Definition]:
    return {node.name: node for node in parent.body if isinstance(node, Definition)}


def _find(module: str, name: str) -> Definition:
    """Its definition, with the value of each default that is a named constant."""
    module, definition = _follow(module, name)
    for taken in (node for node in ast.walk(definition) if isinstance(node, ast.arguments)):
        for defaults in (taken.defaults, taken.kw_defaults):
            for index, default in enumerate(defaults):
                if isinstance(default, ast.Name) and default.id.isupper():
                    defaults[index] = _follow(module, default.id)[1]
    return definition


def _follow(module: str, name: str) -> tuple[str, ast.AST]:
    """The module that defines a name, through any imports, and the definition or value."""
    if found := _definitions(_parsed(module)).get(name):
        return module, found
    for node in ast.walk(_parsed(module)):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return module, node.value
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name:
                return _follow(node.module, alias.name)
    raise LookupError(f"{module} neither defines nor imports {name}, even under TYPE_CHECKING.")


def items(section: str) -> list[tuple[list[str], str, str]]:
    """The names, type and description of each item of a section such as Parameters."""
    found = []
    for head, description in re.findall(r"^(\S.*)((?:\n +.*)*)", section, flags=re.MULTILINE):
        names, _, kind = head.partition(" : ")
        found.append((names.split(", "), kind, " ".join(description.split())))
    return found


def parameters(function: ast.FunctionDef) -> list[str]:
    """As in its signature, without annotations: "x", "*", "bins=15", "**options"."""

    def shown(argument: ast.arg, default: ast.expr | None) -> str:
        return f"{argument.arg}={ast.unparse(default)}" if default else argument.arg

    taken = function.args
    positional = [a for a in (*taken.posonlyargs, *taken.args) if a.arg not in ("self", "cls")]
    defaults = [None] * (len(positional) - len(taken.defaults)) + taken.defaults
    star = [f"*{taken.vararg.arg}"] if taken.vararg else ["*"] * bool(taken.kwonlyargs)
    return [
        *map(shown, positional, defaults),
        *star,
        *map(shown, taken.kwonlyargs, taken.kw_defaults),
        *([f"**{taken.kwarg.arg}"] if taken.kwarg else []),
    ]


def faults(entry: Entry) -> Iterator[str]:
    """What its docstring lacks, and those of its members."""
    sections, function, members = entry.sections, entry.function, entry.members()
    if not sections["Summary"]:
        yield f"{entry.name} has no summary"
    if function:
        taken = {p.partition("=")[0].lstrip("*") for p in parameters(function)} - {""}
        listed = items(sections.get("Parameters", ""))
        described = {name.lstrip("*") for names, _, text in listed if text for name in names}
        for name in sorted(taken - described):
            yield f"{entry.name} does not describe its parameter {name}"
        if not function.args.kwarg:
            for name in sorted(described - taken):
                yield f"{entry.name} describes {name}, which it does not take"
        has_result = function.returns and ast.unparse(function.returns) != "None"
        # The summary of a method without parameters says what it gives.
        if has_result and (taken or not entry.is_member) and "Returns" not in sections:
            yield f"{entry.name} does not say what it returns"
    examples = [part.sections.get("Examples", "") for part in (entry, *members)]
    if not entry.is_member and not any(">>>" in example for example in examples):
        yield f"{entry.name} has no example"
    for member in members:
        yield from faults(member)


def all_faults() -> list[str]:
    return [fault for entries in public().values() for entry in entries for fault in faults(entry)]


def _blocks(entry: Entry) -> Iterator[str]:
    yield f"{'####' if entry.is_member else '###'} {entry.name}"
    if entry.function:
        call = f"{entry.node.name}({', '.join(parameters(entry.function))})".replace("'", '"')
        lines = textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False)
        yield f"```text\n{lines}\n```"
    for heading, text in entry.sections.items():
        if heading in ("Parameters", "Attributes"):
            rows = [(f"`{'`, `'.join(names)}`", *rest) for names, *rest in items(text)]
            rows = [(heading.lower()[:-1], "type", "meaning"), ("---",) * 3, *rows]
            escaped = [[cell.replace("|", r"\|") for cell in row] for row in rows]
            yield "\n".join(f"| {' | '.join(row)} |" for row in escaped)
        elif heading == "Returns":
            for names, kind, description in items(text):
                yield f"**Returns** `{kind or ', '.join(names)}`. {description}".strip()
        elif heading == "Examples":
            yield "```pycon\n" + re.sub(r" +# doctest: .*", "", text) + "\n```"
        else:
            yield re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text)
    for member in entry.members():
        yield from _blocks(member)


def page() -> str:
    contents, blocks = ["| where | names |", "|---|---|"], []
    for heading, entries in public().items():
        links = [f"[{e.node.name}](#{e.name.lower().replace('.', '')})" for e in entries]
        contents.append(f"| {heading} | {', '.join(links)} |")
        blocks += [f"## {heading}", *(block for entry in entries for block in _blocks(entry))]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    for fault in all_faults():
        print(fault)

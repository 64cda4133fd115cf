"""docs/reference.md is current, and the docstrings that it is made from are complete."""

import ast
import inspect
import runpy
from importlib import import_module
from types import SimpleNamespace

import pytest
from helpers import ROOT

from surefoot.decisions.settings import Decisions, DecisionSettings

reference = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_reference.py")))

COMPLETE = '''
class Scale:
    """Scales.

    Parameters
    ----------
    factor : float
        By how much.

    Examples
    --------
    >>> Scale(2)
    """

    def __init__(self, factor: float) -> None: ...

    def apply(self, x: float, *, twice: bool = False) -> float:
        """Scale a number.

        Parameters
        ----------
        x, twice
            The number, and whether to repeat.

        Returns
        -------
        float
        """
'''


def test_the_page_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run make docs."


def test_every_public_name_is_documented():
    assert reference.all_faults() == []


@pytest.mark.parametrize("home", reference.MODULES)
def test_the_page_has_what_a_module_exports_with_its_signature(home):
    module, entries = import_module(home), reference.public()[home]
    exported = {name for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
    assert {entry.node.name for entry in entries} == exported
    for entry in entries:
        if entry.function:
            value = getattr(module, entry.node.name)
            listed = [p.split("=")[0].lstrip("*") for p in reference.parameters(entry.function)]
            assert list(filter(None, listed)) == list(inspect.signature(value).parameters)


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("Scales.", "Multiplies.", []),
        ("Scales.", "", ["Scale has no summary"]),
        ("By how much.", "", ["Scale does not describe its parameter factor"]),
        ("x, twice", "x", ["Scale.apply does not describe its parameter twice"]),
        ("x, twice", "x, y, twice", ["Scale.apply describes y, which it does not take"]),
        ("Returns", "Notes", ["Scale.apply does not say what it returns"]),
        (">>> Scale(2)", "", ["Scale has no example"]),
    ],
)
def test_what_a_docstring_lacks_is_found(old, new, faults):
    [node] = ast.parse(COMPLETE.replace(old, new)).body
    assert list(reference.faults(reference.Entry("Scale", node))) == faults


def test_the_keywords_for_editors_are_current():
    keywords = runpy.run_path(str(ROOT / "docs" / "make_keywords.py"))
    assert keywords["MODULE"].read_text("utf-8") == keywords["module"](), "Run make docs."
    assert [*Decisions.__annotations__] == [*vars(DecisionSettings())]

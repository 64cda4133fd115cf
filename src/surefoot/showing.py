"""How a result shows itself in a notebook: by the report that its command writes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from surefoot.reports.document import Report


class Shown:
    """A subclass gives its `_report`, and the `figures` that the report names."""

    def tables(self) -> "dict[str, pandas.DataFrame]":
        """The report's tables by their titles, with numbers as rounded there."""
        from surefoot.reports.notebook import as_frames

        return as_frames(self._report())

    def figures(self) -> "dict[str, Figure]":
        """The report's plots by their titles, as matplotlib figures."""
        return {}

    def _report(self) -> "Report":
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from surefoot.reports.pages import as_html

        return as_html(self._report(), self.figures(), in_notebook=True)

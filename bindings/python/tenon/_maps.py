"""Memory maps, which show inline in Jupyter."""

import html
import os

from tenon.lib import native


class MemoryMap:
    """Printed, it is a summary. In a notebook it is the page of `tenon map`, or else its picture."""

    def __init__(self, run: native.Run) -> None:
        """Use `memory_map` or `Graph.memory_map`."""
        self._run = run

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the .html page or the .svg picture."""
        self._run.save(os.fsencode(path))

    def __repr__(self) -> str:
        return self._run.summary()

    def _repr_svg_(self) -> str:
        return self._run.svg()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0"
        page = html.escape(self._run.html())
        return (
            f'<div><iframe title="Memory map" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe></div>'
        )


def memory_map(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> MemoryMap:
    """Reads the folder that `--map` or TENON_MAP has filled, or CSV files of allocations."""
    return MemoryMap(native.Run([os.fsencode(each) for each in (path, *more)], None))

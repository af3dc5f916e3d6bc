"""Results are the commands' JSON, as dicts and lists that can also print, draw and become frames."""

import html
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steptime import _core
from steptime.errors import InputError

if TYPE_CHECKING:
    import pandas


def _save(path: str | os.PathLike[str], text: str, kind: str, force: bool) -> None:
    """As the commands do, replaces the file whole or not at all, and one of another kind only by force."""
    try:
        _core.write(os.fspath(path), text, kind, force)
    except (InputError, RuntimeError) as error:
        raise OSError(str(error)) from None


class _Report:
    _answer: dict[str, Any]

    def _records(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def to_frame(self) -> "pandas.DataFrame":
        """Nested keys become columns with dots in their names."""
        import pandas

        return pandas.json_normalize(self._records())

    def to_html(self, path: str | os.PathLike[str] | None = None, *, force: bool = False) -> str:
        """The page that --html writes, which is also saved if there is a path."""
        page = _core.html(json.dumps(self._answer["page"]))
        if path is not None:
            _save(path, page, "web page", force)
        return page

    def __str__(self) -> str:
        return str(self._answer["text"])

    def _repr_html_(self) -> str:
        if not _core.can_write_html():
            return f"<pre>{html.escape(str(self))}</pre>"
        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


class _Object(_Report, dict[str, Any]):
    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer["data"])
        self._answer = answer


class Run(_Object):
    """As `steptime run --json`. Its frame has one row."""

    def _records(self) -> list[dict[str, Any]]:
        return [dict(self)]


class Plan(_Object):
    """As `steptime plan --json`. Its frame has a row for each candidate."""

    def _records(self) -> list[dict[str, Any]]:
        return list(self["candidates"])


class Calibration(_Object):
    """As `steptime calibrate --json`. Its frame has a row for each constant."""

    def _records(self) -> list[dict[str, Any]]:
        return list(self["constants"])

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Writes the file that `calibration=` takes."""
        _save(path, self._answer["file"], "calibration", force)
        return Path(path)


class Sweep(_Report, list[dict[str, Any]]):
    """As `steptime sweep --json`. Its frame has the columns of --csv."""

    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer["data"])
        self._answer = answer

    def _records(self) -> list[dict[str, Any]]:
        return list(self._answer["records"])


class Graph:
    """What `capture` recorded. A scenario names the file that `save` writes, as {"model": {"graph": PATH}}."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self._text = json.dumps(document, separators=(",", ":")) + "\n"
        self._summary = _core.describe_graph(self._text)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        _save(path, self._text, "captured graph", force)
        return Path(path)

    def __repr__(self) -> str:
        return "\nNot modelled: ".join([self._summary, *self.document["not_modelled"]])

"""Tables for terminals and notebooks, and progress on long work."""

import html
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from threading import RLock
from typing import Any

MOST_ROWS = 20
_BAR_LOCK = RLock()


@dataclass(frozen=True)
class Summary:
    """A title, labelled facts, one table and any warnings. Every string is plain text."""

    title: str
    facts: dict[str, str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    warnings: Sequence[str] = ()
    rows_left_out: int = 0

    def _lines(self) -> list[Sequence[str]]:
        hidden = len(self.rows) + self.rows_left_out - MOST_ROWS
        more = [[f"({hidden} more)", *[""] * (len(self.header) - 1)]] if hidden > 0 else []
        return [self.header, *self.rows[:MOST_ROWS], *more]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self._lines())]
        facts = [f"  {label}: {value}" for label, value in self.facts.items()]
        table = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in self._lines()]
        return "\n".join([self.title, *facts, *table, *(f"  Warning: {warning}" for warning in self.warnings)])

    def html(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        header, *rows = self._lines()
        facts = tagged("li", [f"{label}: {value}" for label, value in self.facts.items()])
        table = f"<tr>{tagged('th', header)}</tr>" + "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        warnings = tagged("p", [f"Warning: {warning}" for warning in self.warnings])
        # The class keeps notebooks from reading dollar signs in names as formulas.
        body = f"{tagged('b', [self.title])}<ul>{facts}</ul><table>{table}</table>{warnings}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Summarised:
    """Prints as its summary."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __str__(self, *_: Any) -> str:
        return self._summary().text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._summary().html()


def shortened(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 4] + " ..."


def described_q2(error: float) -> str:
    """With as many digits as show its distance from one."""
    if error < 1e-4:
        return "> 0.99999999"
    return f"{1 - error**2:.{max(1 - math.floor(2 * math.log10(error)), 2)}f}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def progress_bar(title: str, unit: str, verbose: bool | None, total: int | None = None) -> Any:
    """Unless told otherwise, it shows only in a terminal or a notebook, and only once the work has taken a while."""
    is_notebook = "ipykernel" in sys.modules
    shown = is_notebook or (sys.stderr is not None and sys.stderr.isatty()) if verbose is None else verbose
    module = import_module("tqdm.auto" if shown and is_notebook and find_spec("ipywidgets") else "tqdm.std")
    # The monitor is a thread that would outlive the fit, and the default lock would fix multiprocessing's start method.
    kind: Any = type("Progress", (module.tqdm,), {"monitor_interval": 0})
    kind.set_lock(_BAR_LOCK)
    return kind(desc=title, unit=unit, total=total, disable=not shown, delay=0 if verbose else 2, leave=bool(verbose))

"""A study's runs as users hand them over, in memory and in its journal."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import as_array, as_table, column_names, default_names, draw_seed
from otttn.api.files.journal import PATIENCE, Journal, JournalError
from otttn.api.labels import are_unnamed, in_fitted_order, in_row_order, point_names, row_labels
from otttn.api.laws.checks import check_support
from otttn.api.laws.marginals import is_independent, law_of
from otttn.api.meshes import Layout
from otttn.api.running.execution import Answer, Block, has_worked
from otttn.api.running.simulator import Simulator
from otttn.api.supplements import as_gradients
from otttn.bases.measure import Measure
from otttn.design.runs import Runs, level_of

FIDELITY = "fidelity"
# A point is the one that was asked if it is within these shares of each input's spread, and of its size.
_ROUNDING = (0.02, 1e-3)
# The seconds that a study waits for a busy journal between two runs.
_BRIEFLY = 0.05


class Ledger:
    """`read` and `quantity` are as for the table of runs and the journal. `outputs` counts the simulator's."""

    def __init__(
        self,
        simulator: Simulator | None,
        distribution: ot.Distribution,
        names: Sequence[str],
        read: Callable[[np.ndarray], np.ndarray],
        quantity: list[str] | None,
    ) -> None:
        self._simulator, self._distribution, self._names, self._quantity = simulator, distribution, names, quantity
        self.runs, self._read = Runs(len(names), self._fitted_values), read
        self.output_names = simulator.output_names if simulator else None
        self.outputs = len(self.output_names) if self.output_names else None
        self.layout: Layout | None = None
        self.journal: Journal | None = None
        self._doubts: list[str] = []
        self._trouble = ""
        self._told_names: list[str] | None = None
        self._seed: int | None = None
        self._is_open = False
        self._late: list[tuple[bytes, np.ndarray]] = []

    def _fitted_values(self, y: np.ndarray) -> np.ndarray:
        return self._read(self.layout.cleaned(y) if self.layout else y)

    @property
    def seed(self) -> int:
        self._seed = draw_seed() if self._seed is None else self._seed
        return self._seed

    @property
    def reasons(self) -> list[str]:
        """Those to doubt the journal's runs, or to fear for them."""
        return self._doubts + [self._trouble] * bool(self._trouble and self.runs.unsaved)

    def attach(self, path: str | os.PathLike[str] | None) -> None:
        self.journal = None if path is None else Journal(os.fspath(path), self._quantity)
        self._is_open, self._doubts = False, []
        self.runs.unsaved = dict.fromkeys(self.runs.table)

    def add_level(self, cost: float) -> None:
        """The journal must then agree on that model too, and may hold runs of it."""
        self.runs.costs, self._is_open = (*self.runs.costs, cost), False

    def _problem(self) -> dict[str, Any]:
        marginals = [self._distribution.getMarginal(index) for index in range(len(self._names))]
        copula = None if is_independent(self._distribution) else self._distribution.getCopula()
        told = {
            "told inputs": self._told_names,
            "told outputs": self.output_names,
            "told mesh": self.layout and self.layout.plain,
        }
        return {
            **{aspect: names for aspect, names in told.items() if names},
            **(self._simulator.identity() if self._simulator else {}),
            **({"numbers of outputs": self.outputs} if self.outputs else {}),
            "marginals": [[m.computeQuantile(level)[0] for level in (0.01, 0.2, 0.45, 0.7, 0.99)] for m in marginals],
            "copula parameters": None if copula is None else list(copula.getParameter()),
        }

    def _open(self) -> None:
        if self.journal is not None and not self._is_open:
            code = self._simulator.fingerprint() if self._simulator else {}
            opening = self.journal.open(self._problem(), code, self.seed)
            self._seed, self.output_names = opening.seed, self.output_names or opening.output_names
            self.layout = self.layout or (Layout.from_plain(opening.mesh) if opening.mesh else None)
            self._told_names = opening.input_names or self._told_names
            self._doubts, self._is_open = list(dict.fromkeys(self._doubts + opening.warnings)), True

    def refresh(self) -> None:
        """Take in what other processes have journaled, and the runs that an executor finished after a stop."""
        while self._late:
            key, y = self._late.pop()
            if key in self.runs.pending:
                self.runs.settle(key, y)
        if self.journal is not None and (self._is_open or os.path.exists(self.journal.path)):
            self._open()
            # What is in memory stays within reach when the disk fails.
            with suppress(JournalError) if self.runs.table else nullcontext():
                self.journal.read(self.runs)

    def _save(self, patience: float = PATIENCE) -> None:
        if self.journal is not None and self.runs.unsaved:
            self.journal.write([(key, self.runs.table[key]) for key in self.runs.unsaved], patience)
            self.runs.unsaved.clear()

    def save_if_possible(self) -> None:
        """What cannot be written now is tried again with the next run."""
        with suppress(JournalError):
            self._save(_BRIEFLY)

    @contextmanager
    def updating(self, must_save: bool = True) -> Iterator[Runs]:
        self._open()
        self.refresh()
        try:
            yield self.runs
        finally:
            try:
                self._save()
            except JournalError as error:
                self._trouble = f"{error} It lacks {len(self.runs.unsaved)} points, which this algorithm still holds."
                if must_save:
                    raise JournalError(self._trouble) from error

    def arrived(self, block: Block, answer: Answer) -> None:
        """In an executor's thread, so that a run is safe at once, even during a fit or after Ctrl-C."""
        rows = [] if answer.values is None else zip(block.keys, answer.values)
        rows = [(key, y) for key, y in rows if has_worked(y)]
        self._late += rows
        if self.journal is not None and rows:
            with suppress(JournalError):
                self.journal.write([(key, self.runs.table[key].ended(y)) for key, y in rows], _BRIEFLY)

    def reopen(self, keys: Sequence[bytes]) -> None:
        if self.journal is not None and keys:
            self.journal.forget(keys, entirely=False)
        for key in keys:
            self.runs.settle(key, None)

    def drop(self, keys: Sequence[bytes]) -> None:
        """Points that were asked for under a larger budget."""
        if self.journal is not None and keys:
            self.journal.forget(keys, entirely=True)
        self.runs.drop(keys)

    @cached_property
    def _marginals(self) -> Sequence[Measure]:
        return law_of(self._distribution, np.random.default_rng(0)).marginals

    def _without_levels(
        self, x: np.ndarray, names: list[str] | None
    ) -> tuple[np.ndarray, list[str] | None, np.ndarray]:
        """The points, their names and each one's level, which is in one more column if there are cheaper models."""
        count = len(self.runs.costs)
        if count == 1 or x.shape[1] != len(self._names) + 1:
            if any(map(level_of, self.runs.pending)):
                raise ValueError(f"Low-fidelity runs are awaited, so the input sample needs the column {FIDELITY!r}.")
            return x, names, np.zeros(len(x), dtype=int)
        place = max((k for k, name in enumerate(names or ()) if name == FIDELITY), default=len(self._names))
        for row in np.flatnonzero(~np.isin(x[:, place], range(count))):
            raise ValueError(f"The {FIDELITY} must be from 0 to {count - 1}, but at row {row} it is {x[row, place]}.")
        return np.delete(x, place, axis=1), names and names[:place] + names[place + 1 :], x[:, place].astype(int)

    def _tables(
        self, inputs: Any, outputs: Any, gradients: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str] | None, list[str]]:
        """Points, outputs with any gradients below them, levels, and the names from now on.

        A flat table is one run, or else one column.
        """
        dimension, x, y = len(self._names), as_array(inputs, "input sample"), as_array(outputs, "output sample")
        is_point = x.ndim < 2 and x.size in (dimension, dimension + (len(self.runs.costs) > 1))
        names = [
            point_names(each) if is_point and np.ndim(each) == 1 else column_names(each) for each in (inputs, outputs)
        ]
        x = as_table(x.reshape(1, -1) if is_point else inputs, "input sample")
        x, names[0], levels = self._without_levels(x, names[0])
        layout = self.layout or Layout.of(outputs)
        if layout and y.shape[not is_point :] == (len(layout.vertices), len(layout.components)):
            y, names[1] = y.reshape(len(x), -1), None
        y = y.reshape((1, -1) if is_point else (-1, 1)) if y.ndim < 2 else y
        if x.shape[1] != dimension:
            raise ValueError(f"The input sample has {x.shape[1]} columns, but the distribution has {dimension}.")
        if y.ndim != 2 or len(y) != len(x):
            raise ValueError(f"The input sample has {len(x)} rows, but the output sample has shape {y.shape}.")
        own = self.output_names or (layout.names if layout else names[1]) or default_names("y", y.shape[1])
        if y.shape[1] != (count := self.outputs or len(own)):
            raise ValueError(f"The output sample has {y.shape[1]} columns, but the study has {count}.")
        known = [self._names, self._distribution.getDescription(), *filter(None, [self._told_names])]
        order = in_fitted_order(np.arange(dimension), names[0], "input sample", *known)
        y = np.array(y if is_point else in_row_order(y, outputs, row_labels(inputs), "output sample"))
        # Where the study has no names of its own, those of the first table fix the order for later ones.
        is_first = names[0] is not None and all(map(are_unnamed, known)) and not are_unnamed(names[0])
        told_names = names[0] if is_first else self._told_names
        if gradients is not None:
            gradients = [gradients] if np.ndim(inputs) < 2 and np.shape(gradients)[:1] != (len(x),) else gradients
            slopes = as_gradients(gradients, len(x), told_names or self._names, len(own), row_labels(inputs), order)
            y = np.concatenate([y[:, None], slopes], axis=1)
        y = in_fitted_order(y, names[1], "output sample", own) if len(own) > 1 else y
        return x[:, order], y, levels, told_names, own

    def tell(self, inputs: Any, outputs: Any, gradients: Any = None) -> None:
        if not len(inputs) and not len(outputs):
            return
        self.refresh()
        if self.layout:
            self.layout.check(outputs, "output sample")
        x, y, levels, told_names, names = self._tables(inputs, outputs, gradients)
        medians, spreads, is_discrete = np.transpose([(m.median, m.spread, m.is_discrete) for m in self._marginals])
        slack = _ROUNDING[0] * spreads + _ROUNDING[1] * np.median(np.abs(x), axis=0) * (1 - is_discrete)
        found = {level: iter(self.runs.matched(x[levels == level], slack, level)) for level in set(levels.tolist())}
        keys = [next(found[level]) for level in levels]
        # A point that was asked for may have been rounded past a bound.
        check_support(np.where([[key in self.runs.table] for key in keys], medians, x), self._marginals, self._names)
        # The journal learns of new names when it is opened.
        layout = self.layout or Layout.of(outputs)
        self._is_open &= (told_names, names, layout) == (self._told_names, self.output_names, self.layout)
        self.layout = layout
        self._told_names, self.output_names, self.outputs = told_names, names, len(names)
        with self.updating() as runs:
            runs.tell(keys, x, y)

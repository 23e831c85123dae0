"""The columns of a user's table that reach a model, inside a Pipeline or a search."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from .._runtime.typing import Array
from .._tables.columns import Columns, column_names, is_missing
from .._tables.fields import Category
from .._tables.observations import Observed, Target
from .._tables.schema import MAX_SPARSE_COLUMNS, categorical_mask, is_wide_sparse
from .._tables.telling import telling_columns

# What a column changes in the transformers' output is tried on this many rows.
_PROBE_ROWS = 200
# So many of a network's units are offered to the search.
_N_UNITS = 48


@dataclass
class Teacher:
    """A fitted model, and the table that it takes.

    Attributes
    ----------
    steps : list of transformers
    final : the estimator behind them
    table : what `as_table` returns
    categorical_features : as the estimators take it
        Further columns that the rules are to read as categories.
    """

    steps: list[Any]
    final: Any
    table: Any
    categorical_features: Any = None

    def transform(self, X: Any) -> Any:
        """Return what the estimator gets of some rows."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def predict(self, X: Any) -> Array:
        """Return a column for each class's probability, or for each output."""
        name = "predict" if is_regressor(self.final) else "predict_proba"
        found = np.asarray(getattr(self.final, name)(self.transform(X)), float)
        return found.reshape(len(found), -1)

    def units(self, rows: Array) -> Array:
        """Tell which of some rows are inside each of the model's weightiest units, if any."""
        if not hasattr(self.final, "_unit_effects"):
            return np.empty((0, len(rows)), bool)
        cells = self.final._read(self.transform(self.mix(rows, {})))
        heights = self.final._unit_effects(np.asarray(cells, float)).T
        heights = heights[np.argsort(-heights.std(axis=1).round(6), kind="stable")]
        heights = heights[:_N_UNITS]
        return heights > (heights.max(axis=1) + heights.min(axis=1))[:, None] / 2

    def mix(self, rows: Array, donors: dict[int, Array]) -> Any:
        """Return some rows in native form, with some columns' cells from other rows."""
        table, mixed = self.table, self.table[rows]
        if isinstance(table, nw.DataFrame):
            columns = [
                nw.maybe_reset_index(table[:, j][own]) for j, own in donors.items()
            ]
            return nw.maybe_reset_index(mixed).with_columns(*columns).to_native()
        is_sparse = sparse.issparse(table)
        mixed = mixed.tolil() if is_sparse else mixed
        for j, own in donors.items():
            mixed[:, [j]] = (
                table[:, [j]].toarray()[own] if is_sparse else table[own, j, None]
            )
        return mixed.tocsr() if is_sparse else mixed

    def _probe(self, rows: Array, donors: dict[int, Array]) -> Array:
        output = self.transform(self.mix(rows, donors))
        cells = np.asarray(output.toarray() if sparse.issparse(output) else output)
        if cells.dtype == object:
            return np.where(np.vectorize(is_missing)(cells), np.array(None), cells)
        return np.nan_to_num(cells, nan=-np.pi) if cells.dtype.kind == "f" else cells

    def _trace(self, j: int, rows: Array, before: Array) -> tuple[Array, Array, int]:
        """Vary one column. Return the outputs that move, their signs, and its number of values.

        An output's sign is 1 or -1 if it only rises, or only falls, with the column.
        """
        column = self.table[:, [j]] if sparse.issparse(self.table) else self.table[:, j]
        values = np.ravel(column.toarray() if sparse.issparse(column) else column)
        # A row for each distinct value, so that a rare one is tried too.
        distinct = {repr(value): row for row, value in enumerate(values.tolist())}
        donors = np.resize(list(distinct.values()), len(rows))
        after = self._probe(rows, {j: donors})
        moved, signs = (after != before).any(axis=0), np.zeros(before.shape[1])
        if values.dtype.kind in "biuf":
            change = np.sign(np.nan_to_num(values[donors].astype(float) - values[rows]))
            for k in np.flatnonzero(moved):
                with suppress(TypeError, ValueError):  # An output of text has no sign.
                    slopes = np.sign(after[:, k].astype(float) - before[:, k]) * change
                    signs[k] = np.sign(slopes.max() + slopes.min())
        return moved, signs, len(distinct)

    def columns(self, target: Target) -> tuple[Array, Array, Array]:
        """Return the columns that reach the model, which are categories, and their constraints.

        Behind transformers that is found by trial, so that it holds for any of them.
        """
        chosen = np.arange(self.table.shape[1])
        if is_wide_sparse(self.table):
            observed = Observed(Columns(self.table), target)
            chosen = np.sort(telling_columns(observed, MAX_SPARSE_COLUMNS))
        n_inputs = getattr(self.final, "n_features_in_", self.table.shape[1])
        declared = np.zeros(n_inputs, bool)
        if schema := getattr(self.final, "_schema", None):
            # Text that is also read by its words, or as numbers, is not just a category.
            counts = Counter([*schema.sources.tolist(), *schema.unread])
            sources = [f.source for f in schema.fields if isinstance(f, Category)]
            declared[[j for j in sources if counts[j] == 1]] = True
        constraints = getattr(self.final, "monotonic_cst_", np.zeros(n_inputs, int))
        names = list(column_names(self.table))
        listed = categorical_mask(self.categorical_features, names)[chosen]
        if not self.steps:
            return chosen, listed | declared[chosen], constraints[chosen]
        rows = np.linspace(0, self.table.shape[0] - 1, _PROBE_ROWS).astype(int)
        before = self._probe(rows, {})
        traces = [self._trace(j, rows, before) for j in chosen.tolist()]
        moved, signs, n_distinct = map(np.array, zip(*traces, strict=True))
        own = moved & (moved.sum(axis=0) == 1)
        # With an output for each value, or all but one, a column was one-hot encoded.
        one_hot = (n_distinct > 2) & (own.sum(axis=1) >= n_distinct - 1)
        is_declared = (own & np.resize(declared, own.shape[1])).any(axis=1)
        categorical = listed | one_hot | is_declared
        pulls = (signs * np.resize(constraints, own.shape[1])).sum(axis=1)
        used = moved.any(axis=1) | (not moved.any())
        directions = np.sign(pulls) * (abs(pulls) == moved.sum(axis=1))
        return chosen[used], categorical[used], directions[used].astype(int)


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """Return a model's transformers, in order, and the estimator at its end."""
    if isinstance(model, Pipeline):
        steps, final = unwrap(model[-1])
        own = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
        return own + steps, final
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if hasattr(model, "cv_results_"):
        raise ValueError("The search kept no model. Fit it with refit=True.")
    return [], model

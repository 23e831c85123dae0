"""Finding the columns that rules should speak of, inside a Pipeline or a search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._runtime.typing import Array
from .._tables.columns import as_table, is_missing, read_column
from .._tables.schema import MAX_LEVELS

_PROBE_ROWS = 2 * MAX_LEVELS


@dataclass
class Space:
    """A table, and the columns of it that reach the network.

    Attributes
    ----------
    table : what `as_table` returns
    names : list of str
        Of all its columns.
    has_names : bool
    columns : list of int
    categorical : list of bool
        For each of `columns`, whether the model treats it as a category.
    predict_proba : callable
        The rest of the model, which takes such a table in its native form.
    """

    table: Any
    names: list[str]
    has_names: bool
    columns: list[int]
    categorical: list[bool]
    predict_proba: Callable[[Any], Array]

    @classmethod
    def whole(cls, X: Any, steps: list[Any], final: Any, names: Any = None) -> "Space":
        """Return all of a table's columns, which go through `steps` to `final`."""
        table = as_table(X)
        schema = None if steps else getattr(final, "_schema", None)
        own = [] if isinstance(table, np.ndarray) else table.columns
        if own and all(isinstance(name, str) for name in own):
            names = own
        positions = list(range(table.shape[1]))
        levels = schema.levels if schema else [None] * len(positions)
        return cls(
            table,
            [f"x{j}" for j in positions] if names is None else list(map(str, names)),
            names is not None,
            positions,
            [found is not None for found in levels],
            lambda rows: final.predict_proba(_transform(rows, steps)),
        )

    @property
    def native(self) -> Any:
        """The table as its own library has it."""
        return (
            self.table if isinstance(self.table, np.ndarray) else self.table.to_native()
        )

    def ask(self, donors: Array) -> Array:
        """Return the probabilities of rows whose cell in `columns[j]` is row `donors[:, j]`'s."""
        by_column = dict(zip(self.columns, donors.T, strict=True))
        return self.predict_proba(_mix(self.table, donors[:, 0], by_column))


def _mix(table: Any, rows: Array, donors: dict[int, Array]) -> Any:
    """Return some rows in native form, with some columns' cells from other rows."""
    mixed = table[rows]
    if isinstance(table, np.ndarray):
        for j, chosen in donors.items():
            mixed[:, j] = table[chosen, j]
        return mixed
    columns = [
        nw.maybe_reset_index(table[:, j][chosen]) for j, chosen in donors.items()
    ]
    return nw.maybe_reset_index(mixed).with_columns(*columns).to_native()


def _transform(X: Any, steps: list[Any]) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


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


def _dense(X: Any) -> Any:
    return X.toarray() if sparse.issparse(X) else X


def _probe(X: Any, steps: list[Any]) -> tuple[Array, Array]:
    """Return which outputs of the steps each column moves, and its distinct values' count."""
    table = as_table(X)
    rows = np.linspace(0, len(table) - 1, _PROBE_ROWS).astype(int)

    def outputs(donors: dict[int, Array]) -> Array:
        cells = np.asarray(_dense(_transform(_mix(table, rows, donors), steps)))
        if cells.dtype == object:
            return np.where(np.vectorize(is_missing)(cells), np.array(None), cells)
        return np.nan_to_num(cells, nan=-np.pi)

    before = outputs({})
    moved, n_distinct = [], []
    for j in range(table.shape[1]):
        column = table[:, j]
        values = column.tolist() if isinstance(table, np.ndarray) else column.to_list()
        # A row for each distinct value, so that a rare one is tried too.
        donors = list({repr(value): row for row, value in enumerate(values)}.values())
        n_distinct.append(len(donors))
        moved.append(
            (outputs({j: np.resize(donors, _PROBE_ROWS)}) != before).any(axis=0)
        )
    return np.array(moved), np.array(n_distinct)


def _is_readable(table: Any, columns: list[int]) -> bool:
    try:
        for j in columns:
            read_column(table, j)
    except (ValueError, TypeError):
        return False
    return True


def find_space(steps: list[Any], final: Any, X: Any) -> Space:
    """Return the earliest table of which each of the network's inputs uses one column.

    That is found by trial, so that it holds for any transformer.
    """
    schema, names = getattr(final, "_schema", None), None
    for k, step in enumerate(steps):
        moved, n_distinct = _probe(X, steps[k:])
        space = Space.whole(X, steps[k:], final, names)
        space.columns = np.flatnonzero(moved.any(axis=1)).tolist() or space.columns[:1]
        if moved.sum(axis=0).max() <= 1 and _is_readable(space.table, space.columns):
            declared = schema.categorical if schema else False
            # With an output for each value, or all but one, it was one-hot encoded.
            n_outputs = moved.sum(axis=1)
            one_hot = (n_distinct > 2) & (n_outputs >= n_distinct - 1)
            space.categorical = (one_hot | (moved & declared).any(axis=1))[
                space.columns
            ].tolist()
            return space
        X = _dense(step.transform(X))
        given = space.names if space.has_names else None
        named = hasattr(step, "get_feature_names_out")
        names = step.get_feature_names_out(given) if named else None
    return Space.whole(X, [], final, names)

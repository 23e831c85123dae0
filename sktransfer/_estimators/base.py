"""What every estimator shares: reading tables and targets, pickling, and tags."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar, dataclass_transform

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._runtime.migrations import PICKLE_VERSION, upgrade_pickle
from .._runtime.progress import ReportingEstimator
from .._runtime.storage import from_plain, to_plain
from .._runtime.threads import BLOCK_ROWS, Workers, row_blocks
from .._runtime.typing import Array
from .._tables.columns import Columns, as_objects, as_table
from .._tables.schema import Schema
from ..transfer import Transfer, available_transfers, get_transfer

# Rows up to this many are evaluated at once, with no threads to set up.
_FEW_ROWS = 64
_Estimator = TypeVar("_Estimator")


@dataclass_transform(eq_default=False)
def parameters(estimator: type[_Estimator]) -> type[_Estimator]:
    """Give an estimator the constructor that stores its annotated fields, and its bases'."""
    return dataclass(eq=False, repr=False)(estimator)


def _describe(value: Any) -> Any:
    """Return plain data that is equal for equal parameters."""
    if isinstance(value, Transfer):
        return [type(value).__name__, str(value.get_params())]
    return (
        [_describe(item) for item in value]
        if isinstance(value, tuple | list)
        else value
    )


class TableEstimator(ReportingEstimator):
    """An estimator that takes a table as its user has it."""

    _schema: Schema
    # Whether a level that training lacked gets a code of its own, or counts as missing.
    _keeps_unseen = False
    # Under metadata routing these arrive without a call of `set_fit_request`.
    __metadata_request__fit = {"groups": True, "times": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {name: to_plain(value) for name, value in vars(self).items()}
        return {"format_version": PICKLE_VERSION, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_pickle(state, type(self))
        self.__dict__.update((name, from_plain(value)) for name, value in state.items())

    @property
    def column_kinds_(self) -> dict[Any, str]:
        """How each column, by name or position, is read, or why it is ignored."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return dict(zip(names, self._describe_columns(), strict=True))

    def _describe_columns(self) -> list[str]:
        return self._schema.describe(self.n_features_in_)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``transfer__x`` works on a transfer given by name, too.

        Parameters
        ----------
        **params : dict

        Returns
        -------
        self
        """
        if any(name.startswith("transfer__") for name in params):
            transfer = params.get("transfer", getattr(self, "transfer", None))
            if isinstance(transfer, str):
                params["transfer"] = get_transfer(transfer)
        super().set_params(**params)
        return self

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the attributes back if a fit fails. It must not change them in place."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            # scikit-learn still needs its own attributes, to tear the callbacks down.
            borrowed = {k: v for k, v in vars(self).items() if "_callback" in k}
            self.__dict__ = before | borrowed
            raise

    def _get_transfer(self) -> Transfer:
        """Return the transfer function, if this estimator takes it."""
        transfer = get_transfer(self.transfer)
        if not self._takes_transfer(transfer):
            raise ValueError(
                f"{type(self).__name__} cannot use transfer={self.transfer!r}. It takes "
                f"{', '.join(available_transfers(self))}."
            )
        return transfer

    def _fix(self, names: Iterable[str]) -> None:
        """Note the parameters that a model cannot change once it has begun to learn."""
        self._fixed = {name: _describe(getattr(self, name)) for name in names}

    def _refuse_changes(self) -> None:
        for name, before in self._fixed.items():
            value = getattr(self, name)
            if value is not before and _describe(value) != before:
                raise ValueError(
                    f"{name} cannot change while a fitted model goes on learning. "
                    "Set it back, or start afresh with a clone."
                )

    def _raw_block(self, cells: Array) -> Array:
        """Return the fitted network's raw outputs for a block of rows."""
        raise NotImplementedError

    def _as_table(self, X: Any, *, reset: bool) -> Any:
        table = as_table(X)
        named = X if isinstance(table, nw.DataFrame) else table
        validate_data(self, named, skip_check_array=True, reset=reset)
        return table

    def _read(self, X: Any) -> Array:
        """Return a table's cells."""
        table = self._as_table(X, reset=False)
        return self._schema.read(table, keep_unseen=self._keeps_unseen)

    def _short_frame(self, X: Any) -> Columns | None:
        """Return a few rows as one array, if `X` is an array or pandas frame like training's.

        scikit-learn's checks, and taking out each column, cost more than predicting a row.
        """
        names = list(getattr(self, "feature_names_in_", ()))
        is_like = is_pandas_dataframe(X) if names else type(X) is np.ndarray
        if (
            not is_like
            or X.shape[1:] != (self.n_features_in_,)
            or not 0 < len(X) <= _FEW_ROWS
        ):
            return None
        if not names:
            return Columns(as_table(X))
        if X.columns.tolist() != names:
            return None
        return Columns(
            X.to_numpy() if self._schema.is_numeric else as_objects(X), names
        )

    def _map_rows(self, X: Any, function: Callable[[Array], Array]) -> Array:
        """Apply a function of the fitted model to a table's cells, block by block."""
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        read = partial(self._schema.read, keep_unseen=self._keeps_unseen)
        if columns := self._short_frame(X):
            return function(read(columns))
        table = self._as_table(X, reset=False)
        n_rows = table.shape[0]
        if n_rows <= _FEW_ROWS:
            return function(read(table))
        is_sparse = sparse.issparse(table)
        cells = table if is_sparse else read(table)

        def evaluate(block: slice) -> Array:
            return function(read(table[block]) if is_sparse else cells[block])

        blocks, out = row_blocks(n_rows, BLOCK_ROWS), None
        with Workers(getattr(self, "n_jobs", 1)) as workers:
            for block, result in zip(
                blocks, workers.map(evaluate, blocks), strict=True
            ):
                if out is None:
                    out = np.empty((n_rows, *result.shape[1:]), result.dtype)
                out[block] = result
        assert out is not None
        return out

"""What the IncNet estimators share: reading a stream or a table, and their limits."""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._models.incnet.learning import is_one_step, learn, learn_row
from .._models.incnet.network import block_shapes
from .._models.incnet.passes import Rows, learn_table
from .._models.incnet.stream import MEMORY, Stream
from .._runtime import checks
from .._runtime.checks import is_auto, make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.threads import BLOCK_ROWS, Workers, row_blocks, serial_blas
from .._runtime.typing import Array
from .._tables.columns import Columns
from .._tables.observations import Target
from .._tables.sample import check_weights
from .._tables.schema import Schema
from .._tables.training import read_sample, with_scores
from .._training.plan import check_size
from ..transfer import Transfer
from .base import TableEstimator, parameters
from .importances import count_probe_rows, shuffle_importances
from .units import UnitsMixin, describe_units

# "auto" allows this many units, and the second number for more than two classes.
_AUTO_UNITS, _MULTICLASS_UNITS = 20, 32
# A category's later levels count as missing.
_MAX_LEVELS = 10_000
# A column of text is read by so many of its words.
_N_WORDS = 32
# "auto" takes the full filter up to this many parameters.
_FULL_PARAMS = 300
# A covariance of more cells, 800 MB, is refused.
_MAX_CELLS = 100_000_000

_SOLVERS = ("ekf", "fast_ekf", "lms")
_STRUCTURE = ("transfer", "max_units", "solver", "growth")


def _choose_solver(solver: str, *sizes: int) -> str:
    """Return the solver for a network of the sizes that `block_shapes` takes."""
    full, fast, least = (
        sum(map(math.prod, block_shapes(name, *sizes))) for name in _SOLVERS
    )
    check_size(least, "max_units")
    if solver == "auto":
        if full * sizes[2] <= _FULL_PARAMS**2:  # It is updated once for each output.
            return "ekf"
        return "fast_ekf" if fast <= _MAX_CELLS / 20 else "lms"
    cells, lighter = (full, "fast_ekf") if solver == "ekf" else (fast, "lms")
    if solver != "lms" and cells > _MAX_CELLS:
        raise ValueError(
            f"solver={solver!r} would hold {cells:,} covariances, and the limit is "
            f'{_MAX_CELLS:,}. Lower max_units, or use solver="{lighter}".'
        )
    return solver


@parameters
class OnlineEstimator(UnitsMixin, TableEstimator):
    """An estimator around a `Stream`."""

    transfer: Any = "biradial"
    _: KW_ONLY
    max_units: int | str = "auto"
    solver: str = "auto"
    growth: str = "statistical"
    max_iter: int | str = "auto"
    categorical_features: Any = "from_dtype"
    random_state: Any = None
    verbose: int = 0

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return not transfer.surrogates()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stream")

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Return each row's class index, or its values, in shape (n_rows, n_values)."""
        raise NotImplementedError

    def _class_weights(self, y: Array, weights: Any) -> Array | float:
        """Return the factor on each row's weight."""
        return 1.0

    def _begin(self, n_values: int, rng: np.random.Generator) -> Stream:
        checks.check_count("max_units", self.max_units, least=0, auto=True)
        checks.check_count("max_iter", self.max_iter, auto=True)
        checks.check_choice("solver", self.solver, ("auto", *_SOLVERS))
        checks.check_choice("growth", self.growth, ("statistical", "distance"))
        transfer, n_columns = self._get_transfer(), len(self._schema.levels)
        n_classes = len(getattr(self, "classes_", ()))
        n_outputs = n_classes if n_classes > 2 else n_values
        most = _MULTICLASS_UNITS if n_classes > 2 else _AUTO_UNITS
        max_units = most if is_auto(self.max_units) else int(self.max_units)
        sizes = max_units, transfer.n_params(n_columns), n_outputs, n_columns
        self.solver_ = _choose_solver(self.solver, *sizes)
        self._fix(_STRUCTURE)
        return Stream.begin(
            n_columns,
            n_outputs,
            transfer=transfer,
            solver=self.solver_,
            max_units=max_units,
            statistical=self.growth == "statistical",
            is_classifier=n_classes > 0,
            seed=int(rng.integers(2**31)),
        )

    def _target(self, values: Array, *rest: Any) -> Target:
        y = values[:, 0] if isinstance(self, ClassifierMixin) else values
        return Target(y, *rest)

    def _infer_schema(self, columns: Columns, target: Target, **options: Any) -> Schema:
        listed, options["n_words"] = self.categorical_features, _N_WORDS
        return Schema.infer(columns, listed, _MAX_LEVELS, target=target, **options)

    def _read_table(self, X: Any, y: Any, weights: Any, *structure: Any) -> Rows:
        """Learn the schema, and return the observations. `structure` is groups and times."""
        columns = Columns(self._as_table(X, reset=True))
        values = self._read_targets(y, columns.table.shape[0], reset=True)
        target = self._target(values, check_weights(weights, len(values)), *structure)
        schema = self._infer_schema(columns, target)
        cells, sample = read_sample(schema, columns, target)
        self._schema, cells = with_scores(schema, columns, cells, sample, target.y)
        values, weights = values[sample.rows], sample.weights * sample.unit
        weights *= self._class_weights(values, weights)
        if not weights.any():
            raise ValueError("class_weight must be above 0 for a class in y.")
        cells = np.array(cells[sample.rows], float, order="C")
        return Rows(cells, np.column_stack([values, weights]), sample)

    def _with_levels(self, stream: Stream) -> Stream:
        """Return the stream, or a copy of it with room for the schema's new levels."""
        counts = np.array([len(levels or ()) for levels in self._schema.levels])
        if (counts < np.diff(stream.levels.starts)).all():
            return stream
        if (cells := int(counts.sum()) * stream.levels.sums[0].size) > _MAX_CELLS:
            raise ValueError(
                f"{counts.sum():,} levels would take {cells:,} numbers, and the limit is "
                f"{_MAX_CELLS:,}. Drop columns with many levels, or lower max_units."
            )
        stream = stream.copy()
        stream.levels = stream.levels.widened(counts)
        stream.encoder.scales[self._schema.categorical] = -1
        return stream

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
    ) -> Self:
        """Learn the rows as a shuffled stream, repeated for as long as held-out rows gain.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k is k copies of the row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as one patient's, are held out together.
        times : array-like of shape (n_rows,), optional
            Numbers or dates. The latest rows are held out.

        Returns
        -------
        self
        """
        with self._all_or_nothing(), serial_blas:
            self.__dict__.pop("classes_", None)
            rows = self._read_table(X, y, sample_weight, groups, times)
            rng = make_rng(self.random_state)
            stream = self._with_levels(self._begin(rows.targets.shape[1] - 1, rng))
            n_passes = None if is_auto(self.max_iter) else int(self.max_iter)
            progress = Progress(self, X, y, "_stream", sample_weight=sample_weight)
            with progress:
                stream, curve = learn_table(stream, rows, n_passes, rng, progress)
                self._stream, self.loss_curve_, self.n_iter_ = stream, curve, len(curve)
                count = count_probe_rows(stream.n_rows, len(stream.blank), 0.2)
                some = rng.permutation(len(rows.cells))[: min(count, MEMORY)]
                self._importances = self._measure_importances(rows.cells[some])
        return self

    def _plain_row(self, X: Any) -> Array | None:
        """Return `X` as an array, if it is one row of numbers that needs no reading."""
        if not (hasattr(self, "_stream") and self._schema.is_numeric):
            return None
        shape = 1, self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            columns = getattr(X, "shape", None) == shape and self._short_frame(X)
            X = columns and columns.table
        elif type(X) is list and len(X) == 1:
            X = np.array(X)
        is_plain = (
            type(X) is np.ndarray
            and X.dtype.kind in "biuf"
            and X.shape == shape == (1, len(self._schema.fields))
            and math.inf not in map(abs, X.tolist()[0])
        )
        return X if is_plain else None

    def _map_rows(self, X: Any, function: Callable[[Array], Array]) -> Array:
        row = self._plain_row(X)
        return super()._map_rows(X, function) if row is None else function(row)

    def _read_batch(
        self, columns: Columns, values: Array
    ) -> tuple[Stream, Iterable[Array]]:
        """Return the stream, with room for a batch's levels, and the blocks of its cells."""
        table, known = columns.table, getattr(self, "_schema", None)
        if known is None:
            target = self._target(values, np.ones(len(values)))
            self._schema = self._infer_schema(columns, target, stream=True)
            self._stream = self._begin(values.shape[1], make_rng(self.random_state))
            self.n_iter_, self.loss_curve_ = 1, []
        stream = self._stream
        schema = self._schema.extended(columns, stream.blank, _MAX_LEVELS)
        self._schema = schema
        stream = stream if schema is known else self._with_levels(stream)
        if not sparse.issparse(table):
            return stream, [schema.read(columns)]
        blocks = row_blocks(len(values), BLOCK_ROWS)
        return stream, (schema.read(table[block]) for block in blocks)

    def _learn_plain_row(self, X: Any, y: Any) -> bool:
        """Learn `X` if it is a plain row that takes one step, and tell whether it was.

        Such a step needs neither reading nor undoing, which cost more than it does.
        """
        row = self._plain_row(X)
        if row is None or not is_one_step(self._stream):
            return False
        self._refuse_changes()
        learn_row(self._stream, row, self._read_targets(y, 1, reset=False))
        return True

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        first = not hasattr(self, "_stream")
        if not first:
            self._refuse_changes()
        # A frame's dtypes may still have to settle what a column without a value is.
        columns = None if first or self._stream.blank.any() else self._short_frame(X)
        columns = columns or Columns(self._as_table(X, reset=first))
        values = self._read_targets(y, columns.table.shape[0], reset=first)
        rows = np.empty((len(values), values.shape[1] + 1))
        rows[:, :-1], rows[:, -1] = values, self._class_weights(values, None)
        if sample_weight is not None:
            is_idle = np.array_equal(sample_weight, np.zeros(len(rows)))
            rows[:, -1] *= 0 if is_idle else check_weights(sample_weight, len(rows))
        stream, blocks = self._read_batch(columns, values)
        is_step = len(rows) == 1 and is_one_step(stream)
        # Learning changes the stream in place, and more than one step may be interrupted.
        if stream is self._stream and not (first or is_step):
            stream = stream.copy()
        for cells in blocks:
            learn(stream, cells, rows[: len(cells)])
            rows = rows[len(cells) :]
        self._stream = stream

    def _raw_block(self, cells: Array) -> Array:
        return self._stream.predict(cells)

    def _unit_effects(self, cells: Array) -> Array:
        """Return each unit's output times the size of its weights, for plots."""
        sizes = np.linalg.norm(self._readout(), axis=1)
        return self._stream.evaluate(cells)[1][:, self._stream.network.units] * sizes

    def _readout(self) -> Array:
        network = self._stream.network
        return network.split(network.params)[1].T[network.units]

    def _unit_groups(self) -> tuple[list[dict[str, Array]], Array]:
        stream, network = self._stream, self._stream.network
        n_features, restore = len(stream.blank), stream.encoder.restore
        shapes = network.split(network.params)[0][network.units]
        shapes = shapes.reshape(-1, stream.transfer.n_params(n_features))  # If empty.
        factors = np.outer(network.gains[network.units], stream.target_scales[1])
        described = describe_units(stream.transfer, shapes, n_features, restore)
        return [described], self._readout() * factors

    def _unit_features(self, names: list[str]) -> list[str]:
        readings = [(names[f.source], f.describe()) for f in self._schema.fields]
        return [name + f" ({kind})" * (kind != "number") for name, kind in readings]

    def _measure_importances(self, cells: Array) -> Array:
        # The last share is that of the scores of a sparse matrix as a whole.
        sizes = self._schema.sources, self.n_features_in_ + 1
        with Workers(1) as workers:
            shares = shuffle_importances(self._stream.raw, cells, *sizes, workers)
        return self._schema.share_out(shares)

    @property
    def n_units_(self) -> int:
        """The number of hidden units."""
        check_is_fitted(self)
        return len(self._stream.network.units)

    @property
    def history_(self) -> dict[str, Array]:
        """The size and the error over the stream."""
        check_is_fitted(self)
        history = self._stream.history
        return {
            "n_rows": history.span * np.arange(1, len(history.errors) + 1),
            "n_units": np.array(history.n_units),
            "error": np.sqrt(history.errors),
        }

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the change in output when it is shuffled."""
        check_is_fitted(self)
        stream = self._stream
        if stream.n_erased and stream.n_rows < stream.n_erased + MEMORY:
            return self._importances
        rows = np.random.default_rng(0).permutation(stream.memory[: stream.n_rows])
        return self._measure_importances(rows)

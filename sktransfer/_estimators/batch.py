"""The `fit` of every network that is trained in batches."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._runtime.checks import make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.encoder import encode_rows
from .._training.driver import Family, Result, train
from .._training.extrapolation import Extrapolation, is_clock, trend_columns
from .._training.objective import Data, draw_rows
from .._training.screening import screen
from .encoded import EncodedEstimator
from .importances import count_probe_rows, shuffle_importances

# Trends are tested on this many rows.
_TREND_ROWS = 2000

#: The end of each such estimator's list of parameters.
SHARED_PARAMETERS = """categorical_features : array-like, "from_dtype" or None, \
default="from_dtype"
        Names, positions or a mask of numeric columns that are categories.
    n_jobs : int or None, default=None
        Threads. None uses the cores that the process may use. It never changes the model.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Whether to print the loss after each step."""


class BatchEstimator(EncodedEstimator):
    """A network of raw outputs, between an encoder and a loss."""

    _network: Any
    _extrapolation: Extrapolation | None

    def _check_params(self, *, resuming: bool) -> None:
        """Refuse a bad parameter."""
        raise NotImplementedError

    def _family(
        self, data: Data, rng: np.random.Generator, workers: Workers, *, resuming: bool
    ) -> Family:
        """Return what is to be trained."""
        raise NotImplementedError

    def _keep(self, result: Result, data: Data, *, resuming: bool) -> None:
        """Set the fitted attributes."""
        self._network, self.n_units_ = result.model, result.model.n_units
        self.loss_curve_, self.n_iter_ = result.loss_curve, len(result.loss_curve)
        self.search_curve_ = result.search_curve

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> Self:
        """Choose the penalty and the length on held-out rows, then train on all the rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            A raw table, with any missing cells.
        y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k is k copies of the row.
        X_val, y_val, sample_weight_val : optional
            Rows to validate on, in place of rows of `X`. They are not trained on.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as one patient's, are held out together.
        times : array-like of shape (n_rows,), optional
            Numbers or dates. The latest rows are held out.

        Returns
        -------
        self
        """
        with self._all_or_nothing(), Workers(self.n_jobs) as workers:
            resuming = bool(getattr(self, "warm_start", 0)) and hasattr(
                self, "_network"
            )
            self._check_params(resuming=resuming)
            if not resuming:
                self.__dict__.pop("classes_", None)
                self.loss_curve_ = []
            data, cells = self._prepare(
                X, y, sample_weight, reset=not resuming, groups=groups, times=times
            )
            rng = self._rng()
            if hasattr(self._encoder, "select") and not resuming:
                self._screen(data, rng)
            self._note_ranges(cells, data, reset=not resuming)
            validation = self._prepare_validation(X_val, y_val, sample_weight_val)
            family = self._family(data, rng, workers, resuming=resuming)
            given = {
                "X_val": X_val,
                "y_val": y_val,
                "sample_weight_val": sample_weight_val,
            }
            with Progress(self, X, y, sample_weight=sample_weight, **given) as progress:
                result = train(family, validation, progress)
                self._keep(result, data, resuming=resuming)
                self._measure_importances(data, rng, workers)
                self._prepare_to_extrapolate(family, cells, validation)
                self._finish(family, result, resuming=resuming)
        return self

    def _finish(self, family: Family, result: Result, *, resuming: bool) -> None:
        """Learn whatever else the estimator keeps beside its network."""

    def _screen(self, data: Data, rng: np.random.Generator) -> None:
        """Drop, of very many features, those that tell nothing."""
        if (kept := screen(data, rng)) is not None:
            self._encoder, data.X = (
                self._encoder.select(kept),
                data.X.take(kept, axis=1),
            )

    def _note_ranges(self, cells: Array, data: Data, *, reset: bool) -> None:
        if not getattr(self, "warp_inputs", True):
            self._extrapolation = None
        elif reset or self._extrapolation:
            assert data.sample
            numeric = ~self._schema.categorical
            found = Extrapolation.levelling_off(cells, data.sample.rows, numeric)
            known = None if reset else self._extrapolation
            self._extrapolation = known.widened(found) if known else found

    def _prepare_to_extrapolate(
        self, family: Family, cells: Array, validation: Data | None
    ) -> None:
        """Find the trends that go on, and train a forecaster if a clock matters."""
        data, sample, limits = family.data, family.data.sample, self._extrapolation
        if limits is None or sample is None:
            return
        sources, fields = self._schema.sources, self._schema.fields
        columns = trend_columns(fields, self.feature_importances_[sources])
        rows = family.rng.permutation(len(data))[:_TREND_ROWS]
        shown = cells[sample.rows[rows]].astype(float)
        limits = limits.with_trends(self._raw_inside, shown, data.take(rows), columns)
        # Passing from one network to another could break a constraint on the clock.
        free = columns[~np.isin(sources[columns], self._rising_columns())]
        clocks = [j for j in free if is_clock(fields[j], cells[sample.rows, j])]
        if clocks and data.X.shape[1] > 2:
            forecaster = family.forecaster(cells[sample.rows, clocks[0]], validation)
            if forecaster is not None:
                limits = replace(limits, forecaster=forecaster, clocks=np.array(clocks))
        self._extrapolation = limits

    def _rng(self) -> np.random.Generator:
        # A network that goes on training must not meet the same shuffles again.
        seed = int(make_rng(self.random_state).integers(2**31))
        return np.random.default_rng([seed, len(self.loss_curve_)])

    def _prepare_validation(self, X_val: Any, y_val: Any, weights: Any) -> Data | None:
        if X_val is None and y_val is None and weights is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("X_val and y_val must be given together.")
        try:
            data, cells = self._prepare(X_val, y_val, weights, reset=False)
        except ValueError as error:
            raise ValueError(
                f"In X_val, y_val or sample_weight_val: {error}"
            ) from error
        assert data.sample
        inside = self._extrapolation.clip(cells) if self._extrapolation else cells
        features = encode_rows(self._encoder, inside, data.sample.rows)
        return replace(data, X=features, served=None)

    def _measure_importances(
        self,
        data: Data,
        rng: np.random.Generator,
        workers: Workers,
        n_passes: float = 4,
    ) -> None:
        columns, n_columns = self._encoder.columns, self.n_features_in_
        count = count_probe_rows(len(data), n_columns, n_passes)
        X = data.X[rng.permutation(draw_rows(data.weights, count, rng))].astype(float)
        # The last share is that of the features which a sparse matrix gives as a whole.
        shares = shuffle_importances(
            self._compared_output, X, columns, n_columns + 1, workers
        )
        self.feature_importances_ = self._schema.share_out(shares)

    def _compared_output(self, features: Array) -> Array:
        """Return the output whose change measures a column's importance."""
        return self._network.predict(features.astype(self._trained_dtype()))

    def _trained_dtype(self) -> Any:
        """Return the precision of training. Single is three times as fast as double."""
        return np.float32 if getattr(self, "solver_", "adam") == "adam" else float

    def _features(self, cells: Array) -> Array:
        """Return what the hidden units see of a block of rows."""
        limits = self._extrapolation
        return self._encoder.transform(limits.clip(cells) if limits else cells)

    def _raw_inside(self, cells: Array) -> Array:
        return self._network.predict(self._encoder.transform(cells))

    def _raw_block(self, cells: Array) -> Array:
        if self._extrapolation is None:
            return self._raw_inside(cells)
        return self._extrapolation.apply(self._network, self._encoder.transform, cells)

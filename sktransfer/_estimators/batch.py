"""The `fit` of every network that is trained in batches."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._models.fitted import Fitted
from .._models.imputation import Imputer
from .._models.linear.fitting import fit_linear
from .._models.linear.log_linear import fit_sum_or_product
from .._models.linear.roles import Roles
from .._runtime.checks import make_rng
from .._runtime.progress import Progress, Silence, with_callbacks
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._training.calibration import best_shift
from .._training.driver import Family, Result, train
from .._training.losses import Huber, Pinball
from .._training.objective import Data, by_blocks, draw_rows
from .._training.screening import screen
from .encoded import EncodedEstimator, Table
from .importances import count_probe_rows, shuffle_importances

# The imputer, and the linear part for new levels, are fitted to this many rows.
_PROBE_ROWS = 4000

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
    """A linear part and a network, between an encoder and a loss."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_units_")

    def _check_params(self, *, resuming: bool) -> None:
        """Refuse a bad parameter."""
        raise NotImplementedError

    def _family(self, data: Data, rng: np.random.Generator, workers: Workers) -> Family:
        """Return what is to be trained."""
        raise NotImplementedError

    def _has_linear_part(self) -> bool:
        return True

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
        offset: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Choose the penalty and the length on held-out rows, then train on all the rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            A raw table, with any missing cells.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts in the loss.
        X_val, y_val, sample_weight_val : optional
            Rows to validate on, in place of rows of `X`. They are not trained on.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as one patient's, are held out together.
        times : array-like of shape (n_rows,), optional
            Numbers or dates. The latest rows are held out.
        offset, offset_val : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw outputs of `X` and of `X_val`: a known part of the prediction,
            of its logarithm or of the log odds. Pass one to `predict` too.

        Returns
        -------
        self
        """
        with self._all_or_nothing(), Workers(self.n_jobs) as workers:
            resuming = (
                bool(getattr(self, "warm_start", 0)) and self.__sklearn_is_fitted__()
            )
            self._check_params(resuming=resuming)
            if not resuming:
                self.__dict__.pop("classes_", None)
                self.loss_curve_: list[float] = []
            table = self._prepare(
                X,
                y,
                sample_weight,
                reset=not resuming,
                groups=groups,
                times=times,
                offset=offset,
            )
            given = self._prepare_validation(
                X_val, y_val, sample_weight_val, offset_val
            )
            shown = {
                "X_val": X_val,
                "y_val": y_val,
                "sample_weight_val": sample_weight_val,
            }
            with Progress(
                self, X, y, "_model", sample_weight=sample_weight, **shown
            ) as progress:
                step = self._resume if resuming else self._fit_afresh
                step(table, given, workers, progress)
        return self

    def _resume(
        self, table: Table, given: Data | None, workers: Workers, progress: Progress
    ) -> None:
        """Train the fitted model further, for an estimator that has `warm_start`."""
        raise NotImplementedError

    def _fit_afresh(
        self, table: Table, given: Data | None, workers: Workers, progress: Progress
    ) -> None:
        data, rng = table.data, self._rng()
        roles = self._choose_inputs(data, given, rng)
        family = self._family(data, rng, workers)
        fit = partial(fit_sum_or_product, roles=roles)
        linear = fit if self._has_linear_part() else None
        if isinstance(data.loss, Huber):
            # Its threshold follows the errors of a first model, of the median.
            median = self._family(replace(data, loss=Pinball(0.5)), rng, workers)
            first = train(median, None, Silence(), linear)
            data.loss.follow(first.validation.rows.y - first.raw)
            given = given and replace(given, loss=data.loss)

        def record(network: Any, linear: Any) -> Fitted:
            return replace(self._model, network=network, linear=linear)

        result = train(family, given, progress, linear, record)
        self._model = record(result.network, result.linear)
        if linear and table.hidden and not roles.constraints.limits_interactions:
            self._learn_new_levels(table, roles, workers)
        fitted = self._calibrate(table, workers, result)
        if given:  # The final model has not seen these rows, so it is the one to judge.
            result.raw = given.plus_offset(
                by_blocks(self._model.raw, given.cells, workers)
            )
        self.n_units_, self.search_curve_ = result.network.n_units, result.main.curve
        self.loss_curve_, self.n_iter_ = result.loss_curve, len(result.loss_curve)
        self.recipe_ = _describe(family, result)
        self._measure_importances(table, rng, workers)
        self._finish(table, family, result, fitted)

    def _finish(
        self, table: Table, family: Family, result: Result, fitted: Array
    ) -> None:
        """Learn whatever else the estimator keeps. `fitted` has the rows' raw outputs."""

    def _choose_inputs(
        self, data: Data, given: Data | None, rng: np.random.Generator
    ) -> Roles:
        """Screen very many features, fit the imputer, and return what a linear part reads."""
        model, constraints = self._model, self._constraints()
        if hasattr(model.encoder, "select") and (kept := screen(data, rng)) is not None:
            model = replace(model, encoder=model.encoder.select(kept))
            for rows in (data, given) if given else (data,):
                rows.X = rows.X.take(kept, axis=1)
        roles = Roles.of(self._schema, model.encoder.columns, constraints)
        # A filled cell would carry its column's effect to the columns that filled it.
        if constraints.are_free and self._has_linear_part():
            model = replace(
                model, imputer=Imputer.fit(data.cells[:_PROBE_ROWS], roles.flags)
            )
        self._model = model
        return roles

    def _learn_new_levels(self, table: Table, roles: Roles, workers: Workers) -> None:
        """Fit what the model misses in the rows whose levels training has hidden."""
        cells, categories = table.data.cells.copy(), np.array(list(table.hidden))
        for j, rows in table.hidden.items():
            cells[rows, j] = np.nan
        rows = np.flatnonzero(np.isnan(cells[:, categories]).any(axis=1))[:_PROBE_ROWS]
        data, model = table.data.take(rows), self._model
        data = data.starting_from(
            model.plus_linear(data.outputs(model.network, workers), cells[rows])
        )
        part = fit_linear(replace(data, cells=cells[rows]), roles.numbers_alone())
        if part.slopes[:-1].any():
            self._model = replace(model, for_new_levels=part, categories=categories)

    def _calibrate(
        self, table: Table, workers: Workers, result: Result | None = None
    ) -> Array:
        """Shift the model so that its totals are right, and return the rows' raw outputs."""
        data, dtype = table.data, self._trained_dtype(result)
        raw = partial(self._model.raw, dtype=dtype)
        fitted = data.plus_offset(by_blocks(raw, table.cells, workers).astype(float))
        held_out = (result.validation, result.raw) if result else None
        shift = best_shift(data, fitted, held_out)
        self._model = self._model.shifted(shift)
        return fitted + shift

    def _rng(self) -> np.random.Generator:
        # A network that goes on training must not meet the same shuffles again.
        seed = int(make_rng(self.random_state).integers(2**31))
        return np.random.default_rng([seed, len(self.loss_curve_)])

    def _prepare_validation(
        self, X: Any, y: Any, weights: Any, offset: Any
    ) -> Data | None:
        if all(value is None for value in (X, y, weights, offset)):
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val must be given together.")
        try:
            return self._prepare(
                X, y, weights, reset=False, offset=offset, clip=True
            ).data
        except ValueError as error:
            raise ValueError(
                f"In X_val, y_val, sample_weight_val or offset_val: {error}"
            ) from error

    def _measure_importances(
        self,
        table: Table,
        rng: np.random.Generator,
        workers: Workers,
        n_passes: float = 1,
    ) -> None:
        sources = self._schema.sources
        read = self._model.columns(sources)
        count = count_probe_rows(len(table.cells), len(read), n_passes)
        cells = table.cells[rng.permutation(draw_rows(table.data.weights, count, rng))]
        # The last share is that of the features which a sparse matrix gives as a whole.
        shares = shuffle_importances(
            self._compared_output,
            cells,
            sources,
            self.n_features_in_ + 1,
            workers,
            read,
        )
        self.feature_importances_ = self._schema.share_out(shares)

    def _compared_output(self, cells: Array) -> Array:
        """Return the output whose change measures a column's importance."""
        return self._model.raw(cells, self._trained_dtype())

    def _trained_dtype(self, result: Result | None = None) -> Any:
        """Return the precision of training. Single is three times as fast as double."""
        solver = (
            result.main.plan.name
            if result
            else getattr(self, "recipe_", {}).get("solver", "adam")
        )
        return np.float32 if solver == "adam" else float

    def _features(self, cells: Array) -> Array:
        return self._model.features(cells)

    def _raw_block(self, cells: Array) -> Array:
        return self._model.raw(cells)


def _describe(family: Family, result: Result) -> dict[str, Any]:
    """Return what a fit chose, in plain numbers and words."""
    data, validation, linear = family.data, result.validation, result.linear
    found = {
        "observations": len(data),
        "features": data.X.shape[1],
        "folds": len(validation.folds) * bool(validation),
        "held-out rows": len(validation.rows),
        "solver": result.main.plan.name,
    }
    if isinstance(data.loss, Huber):
        found["threshold"] = np.ravel(data.loss.option).tolist()
    if linear:
        linear = getattr(linear, "whole", linear)
        found["linear"] = {
            "weight": result.weights.get("linear", 0.0),
            "effects": "add" if linear is result.linear else "multiply",
            "slopes": int(linear.slopes[:-1].any(axis=1).sum()),
            "effects of levels": len(linear.effects),
        }
    for name, own in result.searches.items():
        kept = own.best[: own.n_networks]
        found[name] = {
            "weight": result.weights[name],
            "networks": len(kept),
            "units": sum(t.model.n_units for t in kept),
            "stage": own.stage,
            "alpha": kept[0].alpha,
            "shrunk to": own.share,
        }
    return found

"""Networks with one hidden layer of any transfer function."""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._models.linear.fitting import fit_linear
from .._models.linear.roles import Roles
from .._models.rbf.blended import Blended
from .._models.rbf.families import Blend, OneLayer
from .._models.rbf.kinds import Kind
from .._models.rbf.plain import Plain
from .._models.rbf.steps import CompiledRun
from .._runtime import checks
from .._runtime.checks import is_auto
from .._runtime.progress import Progress
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.targets import is_multilabel
from .._training.adam import AdamState, stream_pass
from .._training.driver import Family, Result, resume
from .._training.leakage import discounted, without_own_targets
from .._training.losses import Huber
from .._training.objective import Data, Trainee, by_blocks
from .._training.plan import DEFAULT_ALPHA, EFFORTS, SOLVERS, choose_dropout
from ..transfer import Biradial, Transfer, get_transfer
from .base import parameters
from .batch import SHARED_PARAMETERS
from .contributions import ExplainedEstimator
from .encoded import Table
from .intervals import IntervalRegression
from .tasks import LOSS_PARAMETERS, SHARED_ATTRIBUTES, NetworkClassification
from .units import UnitsMixin

_PARAMETERS = f"""transfer : "auto", str, Transfer, or a tuple of them, default="auto"
        The hidden units' function; see :func:`sktransfer.transfer.available_transfers`.
        A tuple shares the units evenly among several. "auto" blends boosted and
        oblique biradial boxes, and ridges with and without inner layers. It is plain
        "biradial" in a stream, with one network, a SciPy solver or a frozen geometry.
    effort : {{"quick", "normal", "thorough"}}, default="normal"
        Trades time for accuracy, through the size and the length that "auto" chooses.
    n_units : int or "auto", default="auto"
        The hidden units that feed the output. A network has no more than there are
        distinct rows.
    n_networks : int or "auto", default="auto"
        The units are shared among this many networks, which are trained apart and
        averaged. 1 turns averaging off. "auto" goes by `effort` and the rows.
    solver : {{"auto", "lbfgs", "least_squares", "adam"}}, default="auto"
        SciPy's L-BFGS-B, SciPy's least squares (for the squared error), or mini-batch
        Adam. "auto" takes SciPy's for small networks on small tables.
    alpha : float or "auto", default="auto"
        The penalty on the readout's weights and on moving the units from their start,
        against the loss summed over the rows. "auto" chooses it on held-out rows.
    max_iter : int or "auto", default="auto"
        The solver's iterations (for Adam, passes) in the final training on all rows.
        "auto" chooses them on held-out rows.
    dropout : float in [0, 1) or "auto", default="auto"
        The share of units that Adam hides from each row. Above 0, "auto" takes Adam.
    linear_term : bool, default=True
        Whether the model has a linear part: slopes, trends and effects of levels.
    warp_inputs : bool, default=True
        Whether long tails are squeezed. If not, columns are only standardised.
    train_geometry : bool, default=True
        If False the units stay at their k-means start, and only the readout learns.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        For each column, or for columns by name: 1 if the prediction (for two classes, the
        second's probability) may only rise with it, -1 if it may only fall, and 0 if it is
        free. It takes "auto", or a sigmoid such as "logistic", as the transfer.
    interaction_cst : {{"no_interactions", "pairwise"}}, list of sets, or None, default=None
        Which columns may act together: none, any two, or those of one set, by name or
        position. The columns that no set lists are one more set. It takes transfer="auto".
    warm_start : bool, default=False
        Whether `fit` goes on training the fitted network, with the same encoding.
    {SHARED_PARAMETERS}"""

_ATTRIBUTES = f"""transfer_ : dict
        The name of each kind of unit in the model, with its weight.
    recipe_ : dict
        All that `fit` chose: the folds, and each part's weight, size and penalty.
    monotonic_cst_ : ndarray of shape (n_features,)
    n_units_, n_networks_ : int
    solver_ : str
    alpha_ : float
        In a blend, that of the kind with the most weight.
    n_iter_ : int
        The iterations in the final training, or the calls of `partial_fit` too.
    loss_curve_ : list of float
        The penalised loss after each of them, on a standardised target.
    {SHARED_ATTRIBUTES}"""

# What a fitted network cannot change.
_STRUCTURE = (
    "transfer",
    "n_units",
    "n_networks",
    "linear_term",
    "warp_inputs",
    "interaction_cst",
)
# Plots and rules look at this many boosted boxes, those of the first trees.
_SHOWN_BOXES = 256
# What measuring the importances may cost in `partial_fit`, in passes over the batch.
_STREAM_PROBE_PASSES = 0.25


@parameters
class _BiradialRBF(UnitsMixin, ExplainedEstimator):
    transfer: Any = "auto"
    _: KW_ONLY
    effort: str = "normal"
    n_units: int | str = "auto"
    n_networks: int | str = "auto"
    solver: str = "auto"
    alpha: float | str = "auto"
    max_iter: int | str = "auto"
    dropout: float | str = "auto"
    linear_term: bool = True
    warp_inputs: bool = True
    train_geometry: bool = True
    monotonic_cst: Any = None
    interaction_cst: Any = None
    categorical_features: Any = "from_dtype"
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return True

    def _transfers(self) -> list[Transfer]:
        if is_auto(self.transfer):
            return [Biradial()]
        mixed = isinstance(self.transfer, tuple | list) and len(self.transfer) > 0
        return list(map(get_transfer, self.transfer if mixed else [self.transfer]))

    def _check_params(self, *, resuming: bool) -> None:
        for name in ("n_units", "n_networks", "max_iter"):
            checks.check_count(name, getattr(self, name), auto=True)
        for name in ("linear_term", "warp_inputs", "train_geometry", "warm_start"):
            checks.check_flag(name, getattr(self, name))
        checks.check_choice("effort", self.effort, EFFORTS)
        checks.check_choice("solver", self.solver, SOLVERS)
        checks.check_auto_or_below("alpha", self.alpha)
        checks.check_auto_or_below("dropout", self.dropout, 1)
        if resuming:
            self._refuse_changes()
            if (self._constraints().directions[:-1] != self.monotonic_cst_).any():
                raise ValueError("monotonic_cst cannot change without a new fit.")
        else:
            self._fix(_STRUCTURE)

    def _has_linear_part(self) -> bool:
        return bool(self.linear_term and self.warp_inputs)

    def _options(self, data: Data) -> dict[str, Any]:
        """Return the fields that every family of one layer has."""
        constraints = self._constraints()
        self.monotonic_cst_: Array = constraints.directions[:-1]
        is_multiclass = data.y.dtype.kind != "f" and len(data.baseline) > 1
        if self.monotonic_cst_.any() and is_multiclass:
            raise ValueError("monotonic_cst needs a regressor, or two classes.")
        constraints = constraints.take(self._encoder.columns)
        directions = constraints.directions * self._encoder.rising
        names = ("n_units", "n_networks", "solver", "alpha", "max_iter", "dropout")
        return {name: getattr(self, name) for name in names} | {
            "stand_ins": self._encoder.stand_ins,
            "effort": EFFORTS[self.effort],
            "constraints": constraints._replace(directions=directions),
            "linear": bool(self.linear_term),
            "frozen": not self.train_geometry,
        }

    def _family(
        self, data: Data, rng: np.random.Generator, workers: Workers, **changes: Any
    ) -> Family:
        """Return the family of a fresh model, with `changes` to the user's parameters."""
        options = self._options(data) | changes
        constraints, count = options["constraints"], options["n_networks"]
        takes_adam = options["solver"] in ("auto", "adam")
        is_constrained = not constraints.are_free
        is_plain = count == 1 or not (takes_adam and self.train_geometry)
        if is_auto(self.transfer) and is_constrained and not takes_adam:
            raise ValueError(
                f'Under constraints, transfer="auto" needs Adam; got solver={self.solver!r}. '
                'SciPy\'s solvers can hold a sigmoid such as transfer="logistic" monotone.'
            )
        if is_auto(self.transfer) and (is_constrained or not is_plain):
            return Blend(data, rng, workers, **options)
        if constraints.limits_interactions:
            raise ValueError(
                f'interaction_cst needs transfer="auto"; got {self.transfer!r}.'
            )
        return Plain(data, rng, workers, **options, transfers=self._transfers())

    def _finish(
        self, table: Table, family: Family, result: Result, fitted: Array
    ) -> None:
        super()._finish(table, family, result, fitted)
        weights = {name: result.weights[name] for name in result.searches}
        self.transfer_ = {n: w / sum(weights.values()) for n, w in weights.items()}
        self.n_networks_: int = sum(own.n_networks for own in result.searches.values())
        self.solver_ = result.main.plan.name
        self._adam = AdamState().having_seen(table.data)
        self.alpha_: float = result.main.best[0].alpha

    @property
    def _smooth(self) -> Any:
        """The units that gradients can train further."""
        return getattr(self._network, "smooth", self._network)

    def _with_smooth(self, network: Any) -> Any:
        """Return the fitted record with other such units."""
        if isinstance(self._network, Blended):
            network = replace(self._network, smooth=network)
        return replace(self._model, network=network)

    def _on_the_rest(self, data: Data, workers: Workers) -> Data:
        """Return some rows with all of the model but those units as their offset."""
        if not self.linear_term:
            self._model = replace(self._model, linear=None, for_new_levels=None)
        zeros = np.zeros(len(data.baseline))
        if self._model.linear:
            add = partial(self._model.plus_linear, zeros)
            data = data.starting_from(by_blocks(add, data.cells, workers))
        if isinstance(self._network, Blended):
            data = data.starting_from(data.outputs(self._network.boxes, workers))
        return data

    def _trainee(self, table: Table, workers: Workers) -> Trainee:
        """Return the fitted units, ready to learn from more rows."""
        network = replace(self._smooth, frozen=not self.train_geometry)
        data, is_learned = table.data, self._encoder.is_learned(self._schema)
        cells = without_own_targets(data, self._schema, self._model, workers)
        if cells is not data.cells:
            data = replace(data, cells=cells, X=self._encode(cells))
        data = self._on_the_rest(data, workers)
        if isinstance(data.loss, Huber):
            data.loss.follow(data.y - data.predict(network, workers))
            found = {"threshold": np.ravel(data.loss.option).tolist()}
            self.recipe_ = getattr(self, "recipe_", {}) | found
        data = discounted(data, is_learned, network, workers)
        self.alpha_ = self.alpha_ if is_auto(self.alpha) else float(self.alpha)
        # The joined network holds the weights of several.
        return Trainee.start(network, data, self._rng(), self.alpha_ / self.n_networks_)

    def _resume(
        self, table: Table, given: Data | None, workers: Workers, progress: Progress
    ) -> None:
        trainee = self._trainee(table, workers)
        is_blend = isinstance(trainee.model.transfers[0], Kind)
        if is_blend and self.solver == "least_squares":
            raise ValueError(
                'solver="least_squares" cannot go on from a blend. Use "lbfgs" or '
                '"adam", or name a transfer and fit afresh.'
            )
        options = self._options(table.data)
        options["solver"] = "adam" if is_blend and is_auto(self.solver) else self.solver
        family = OneLayer(trainee.data, trainee.rng, workers, **options)
        plan = family.plan(trainee.model)
        given = given and self._on_the_rest(given, workers)
        network, curve = resume(
            trainee, plan, given, workers, progress, self._with_smooth
        )
        self._model = self._with_smooth(network)
        self._calibrate(table, workers)
        self.loss_curve_, self.n_iter_, self.solver_ = curve, len(curve), plan.name
        self._adam = AdamState().having_seen(table.data)
        self._measure_importances(table, trainee.rng, workers)
        self._learned_more(table)

    def _begin_stream(self, table: Table, workers: Workers) -> None:
        if self.n_networks not in ("auto", 1):
            checks.warn_unused("n_networks", "fit, as partial_fit starts one network")
        data, self.loss_curve_, self.search_curve_ = table.data, [], {}
        if self._has_linear_part():
            # Only what levels and texts add, which later batches cannot teach the units.
            roles = Roles.of(self._schema, self._encoder.columns, self._constraints())
            roles = roles.in_a_stream()
            self._model = replace(self._model, linear=fit_linear(data, roles))
            data = self._on_the_rest(data, workers)
        rng = self._rng()
        family = self._family(data, rng, workers, n_networks=1, solver="adam")
        (candidate,) = family.candidates()
        network = candidate.start(0, data, np.arange(len(data)), rng)
        if isinstance(family, Plain):  # A stream has no time for smooth surrogates.
            network = replace(network, transfers=family.layers()[-1])
        self._network, self._adam = network, AdamState()
        self.transfer_, self.alpha_ = {candidate.name: 1.0}, DEFAULT_ALPHA
        self.n_networks_, self.n_units_ = 1, network.n_units

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        first = not self.__sklearn_is_fitted__()
        self._check_params(resuming=not first)
        if self.solver not in ("auto", "adam"):
            checks.warn_unused("solver", "fit, as partial_fit always takes Adam")
        table = self._prepare(X, y, sample_weight, reset=first, offset=offset)
        if not table.data.mean_weight:  # Its classes have no weight.
            return
        with Workers(self.n_jobs) as workers:
            if first:
                self._begin_stream(table, workers)
            trainee = self._trainee(table, workers)
            dropout = choose_dropout(self.dropout, trainee.model.n_units, table.data)
            self._adam, loss = stream_pass(
                trainee, self._adam, dropout, workers, CompiledRun
            )
            self._model, self.solver_ = self._with_smooth(trainee.trained()), "adam"
            self.loss_curve_ = [*self.loss_curve_, loss]
            self.n_iter_ = len(self.loss_curve_)
            self._measure_importances(table, trainee.rng, workers, _STREAM_PROBE_PASSES)
            self._learned_more(table)

    def _unit_effects(self, cells: Array) -> Array:
        """Return units' outputs times the size of their weights, for plots and rules."""
        features = self._features(cells)
        effects = self._smooth.unit_effects(features)
        if not isinstance(self._network, Blended):
            return effects
        boxes = self._network.boxes.first(_SHOWN_BOXES)
        sizes = np.linalg.norm(boxes.params[boxes.units], axis=1)
        return np.hstack([effects, boxes.unit_outputs(features) * sizes])

    def unit_activations(self, X: Any) -> Array:
        """Return each hidden unit's output.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_units)
        """
        return self._map_rows(
            X, lambda cells: self._network.unit_outputs(self._features(cells))
        )


@parameters
class BiradialRBFClassifier(NetworkClassification, _BiradialRBF):
    __doc__ = f"""A classifier with one hidden layer of biradial, or any other, units.

    It takes a raw table, and chooses its own size, penalty and length of training.

    Parameters
    ----------
    {_PARAMETERS}
    class_weight : dict, "balanced" or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> BiradialRBFClassifier(random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    _: KW_ONLY
    class_weight: Any = None

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
    ) -> Self:
        """Make one pass of Adam over a batch.

        The first call fixes the encoding, the size and the penalty, so give it a batch
        that is typical and has hundreds of rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
        classes : array-like, optional
            All the classes. The first call needs them, unless `y` is multilabel.
        sample_weight, offset : optional, as in `fit`

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            if not is_multilabel(y):
                self._take_classes(classes)
            self._partial_fit(X, y, sample_weight, offset)
        return self


@parameters
class BiradialRBFRegressor(IntervalRegression, _BiradialRBF):
    __doc__ = f"""A regressor with one hidden layer of biradial, or any other, units.

    It takes a raw table, and chooses its own size, penalty and length of training.

    Parameters
    ----------
    {_PARAMETERS}
    {LOSS_PARAMETERS}

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sktransfer.datasets import make_hermite
    >>> X, y = make_hermite(random_state=0)
    >>> BiradialRBFRegressor(random_state=0).fit(X, y).predict([[0.0]]).round(1)
    array([1.1])
    """

    _: KW_ONLY
    loss: str = "squared_error"
    quantile: float | None = None
    power: float = 1.5

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Make one pass of Adam over a batch.

        The first call fixes the encoding, the size and the penalty, so give it a batch
        that is typical and has hundreds of rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight, offset : optional, as in `fit`

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self._partial_fit(X, y, sample_weight, offset)
        return self

"""Every choice that the shape of the data decides: folds, sizes, solver, penalties, lengths."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime.checks import is_auto, warn_unused
from .adam import Run, adam
from .full_batch import MAX_JACOBIAN, lbfgs, least_squares
from .objective import Data, Solver

SOLVERS = ("auto", "lbfgs", "least_squares", "adam")
#: The penalty where there are too few rows to choose one, or only one pass over them.
DEFAULT_ALPHA = 0.01
# The penalty of a search's first stage, for noise of dispersion 1.
_STRONGEST_ALPHA = 10.0
# Adam holds about 80 bytes per parameter, and L-BFGS 250.
_MAX_PARAMS = 20_000_000
# Least squares beats Adam up to this many parameters, and cells in its Jacobian.
_LEAST_SQUARES_PARAMS, _LEAST_SQUARES_CELLS = 200, 200_000
# L-BFGS is as good as Adam up to this many parameters, and rows.
_LBFGS_PARAMS, _LBFGS_ROWS = 500, 1000
# Past this many outputs the readout sets the time, so each row counts as several.
_MANY_OUTPUTS = 16
# Only a network with this many units has some to spare for dropout.
_WIDE = 64
# Where nothing is learned, stages grow longer. A table needs this many rows for each
# multiple of their length, and its cells times that multiple stay under this number.
_ROWS_PER_STRETCH, _PATIENT_CELLS = 24, 12_000
# A tree is cut on this share of the rows and features, or on these multiples of their roots.
_TREE_SHARE, _TREE_ROWS, _TREE_FEATURES = 0.7, 80.0, 3.0
# Its units are this multiple of about the cube root of the rows.
_TREE_UNITS = 1.2


class Schedule(NamedTuple):
    """A search's stages, the ratio of their penalties, and the iterations in a stage
    and in the longest training on all rows."""

    n_stages: int
    alpha_ratio: float
    stage_length: int
    final_length: int


class Effort(NamedTuple):
    """How long Adam trains, and how large a blend becomes.

    Attributes
    ----------
    schedule : Schedule
    full_rows : int
        Past this many rows the passes fall as the root of the rows.
    width : float
        A factor on a network's units.
    n_networks : tuple of int
        Of each kind: on a large table, and at most.
    fold_rows : int
        The rows of all the folds together, which sets their number between those two.
    rate : float
        The share of its Newton step that a boosted box takes.
    least_gains : tuple of float
        The `least_gain` of oblique boxes and of deep ridges, the costly kinds.
    """

    schedule: Schedule
    full_rows: int
    width: float = 1.0
    n_networks: tuple[int, int] = (1, 5)
    fold_rows: int = 3000
    rate: float = 0.1
    least_gains: tuple[float, float] = (0.0, 0.0)


EFFORTS = {
    "quick": Effort(
        Schedule(4, 12.0, 5, 28), 800, 0.6, (1, 3), 1000, 0.25, (0.3, 0.15)
    ),
    "normal": Effort(
        Schedule(7, 3.5, 8, 60), 2000, 1.0, (1, 5), 6000, 0.1, (0.04, 0.1)
    ),
    "thorough": Effort(
        Schedule(7, 5.0, 10, 90), 12_000, 1.5, (3, 5), 30_000, 0.05, (0.0, 0.01)
    ),
}
# A family of one small network can afford more passes than a blend.
_ONE_NETWORK = Effort(Schedule(7, 5.0, 8, 60), 15_000)
# SciPy's solvers converge, so on clean data they gain from far weaker penalties.
_SCHEDULES = {
    "lbfgs": Schedule(7, 10.0, 50, 500),
    "least_squares": Schedule(12, 10.0, 12, 300),
}


class Recipe(NamedTuple):
    """The size of a blend.

    Attributes
    ----------
    n_networks : int
        Of each kind.
    first_units, most_units : int
        A network's units in the first stage, and those that it may grow to.
    tree_units, tree_rows, tree_features : int
        The most boxes in a tree, and the rows and features that it is cut on.
    first_trees : int
        The trees in the first stage.
    rate : float
    tree_stages : int
        The most stages of trees.
    """

    n_networks: int
    first_units: int
    most_units: int
    tree_units: int
    tree_rows: int
    tree_features: int
    first_trees: int
    rate: float
    tree_stages: int = 1

    @classmethod
    def of(cls, data: Data, effort: Effort) -> "Recipe":
        """Choose by the numbers of rows, features and outputs."""
        n_rows, n_features = data.X.shape
        # On few rows, width steadies a classifier. On many it is left to growth.
        first = np.clip(128 * (2000 / n_rows) ** 0.5, 64, 128)
        first = min(first if data.loss.has_classes else 40, 12 + n_rows / 3)
        # One fold holds too few rows of a rare class, or of rare claims, to decide by.
        n_rare = n_rows - np.unique(data.targets[:, 0], return_counts=True)[1].max()
        least_networks = 2 if 4 * n_rare < effort.fold_rows else 1
        n_networks = max(effort.fold_rows / _work(data), least_networks)
        return cls(
            n_networks=int(np.clip(n_networks, *effort.n_networks)),
            first_units=round(effort.width * first),
            most_units=round(effort.width * max(first, 2 * n_rows**0.5)),
            tree_units=max(
                2, round(_TREE_UNITS * (2 * data.loss.tail * n_rows) ** 0.35)
            ),
            tree_rows=round(min(_TREE_SHARE * n_rows, _TREE_ROWS * n_rows**0.5)),
            tree_features=math.ceil(
                min(_TREE_SHARE * n_features, _TREE_FEATURES * n_features**0.5)
            ),
            first_trees=round(2 / effort.rate),
            rate=effort.rate,
            tree_stages=effort.schedule.n_stages + 1,
        )

    def slowed(self) -> "Recipe":
        """Return the recipe under constraints, where no later box can undo a long step."""
        rows, features = (
            round(_TREE_SHARE * n) for n in (self.tree_rows, self.tree_features)
        )
        return self._replace(
            tree_rows=rows,
            tree_features=features,
            first_trees=2 * self.first_trees,
            rate=self.rate / 2,
        )


def _work(data: Data) -> float:
    """Return the rows, each counted several times if there are many outputs."""
    return len(data) * max(1, len(data.baseline) / _MANY_OUTPUTS)


def count_folds(data: Data, n_networks: int) -> int:
    """Return how many folds to validate. A far quantile rests on the few rows beyond it."""
    return max(n_networks, min(5, int(150 / (data.loss.tail * len(data)))))


@dataclass
class Plan:
    """How a candidate's networks are to be trained.

    Attributes
    ----------
    name : str
        The solver's.
    solver, refit : Solver
        For a stage of the search, and for the training on all rows.
    alphas : list of float
        The penalty of each stage.
    stage_length, final_length : int
        The solver's iterations in a stage, and the most in the refit.
    fixed_alpha, fixed_length : bool
        Whether the user set the penalty, and the refit's length.
    patience : int
        The search ends after this many stages without a gain.
    gain_errors : float
        A stage gains if it lowers the held-out loss by this many standard errors.
    most_stretch : int
        While nothing is learned the stages double in length, up to this factor.
    """

    name: str
    solver: Solver
    refit: Solver
    alphas: list[float]
    stage_length: int
    final_length: int
    fixed_alpha: bool = False
    fixed_length: bool = False
    patience: int = 2
    gain_errors: float = 0.7
    most_stretch: int = 1

    @property
    def searches(self) -> bool:
        """Whether anything is left to choose."""
        return not (self.fixed_alpha and self.fixed_length)

    @property
    def blind_alpha(self) -> float:
        """The penalty when no rows are held out."""
        return self.alphas[0] if self.fixed_alpha else DEFAULT_ALPHA

    def refit_length(self, stage: float, stretch: int = 1) -> int:
        """Return the iterations on all rows: more, the later the best stage was."""
        share = (
            1 if self.fixed_length else stretch * (stage + 1) / (len(self.alphas) + 1)
        )
        return max(1, round(self.final_length * share))


def check_size(n_params: int, option: str) -> None:
    """Refuse a model too large to train, naming the option that sets its size."""
    if n_params > _MAX_PARAMS:
        raise ValueError(
            f"The model would have {n_params:,} parameters, and the limit is "
            f"{_MAX_PARAMS:,}. Lower {option}, choose a transfer with fewer parameters, "
            "or drop features."
        )


def _choose_solver(solver: str, model: Any, data: Data) -> str:
    n_free = int(np.count_nonzero(model.rates))
    cells = (data.y.size + n_free) * n_free  # The penalty adds a row per parameter.
    if solver == "least_squares" and not data.loss.is_squared:
        raise ValueError(
            'solver="least_squares" needs a regressor with loss="squared_error". '
            'Use "lbfgs" or "adam".'
        )
    if solver == "least_squares" and cells > MAX_JACOBIAN:
        raise ValueError(
            f'solver="least_squares" would hold a Jacobian of {cells:,} cells, and the '
            f'limit is {MAX_JACOBIAN:,}. Lower n_units, or use solver="lbfgs" or "adam".'
        )
    if solver != "auto":
        return solver
    is_tiny = n_free <= _LEAST_SQUARES_PARAMS and cells <= _LEAST_SQUARES_CELLS
    if is_tiny and data.loss.is_squared:
        return "least_squares"
    is_small = n_free <= _LBFGS_PARAMS and model.n_units < min(_WIDE, len(data) / 2)
    return "lbfgs" if is_small and len(data) <= _LBFGS_ROWS else "adam"


def choose_dropout(dropout: Any, n_units: int, data: Data) -> float:
    """Return the share of units that Adam drops from each row."""
    return (
        data.loss.dropout * (n_units >= _WIDE) if is_auto(dropout) else float(dropout)
    )


def make_plan(
    model: Any,
    data: Data,
    *,
    solver: str,
    alpha: Any,
    max_iter: Any,
    dropout: Any,
    effort: Effort = _ONE_NETWORK,
    run_type: type[Run] = Run,
) -> Plan:
    """Fill in whichever of the estimator's parameters are "auto"."""
    wants_dropout = not is_auto(dropout) and dropout > 0
    solver = "adam" if wants_dropout and solver == "auto" else solver
    name = _choose_solver(solver, model, data)
    n_stages, ratio, stage, final = _SCHEDULES.get(name, effort.schedule)
    function: Solver = lbfgs if name == "lbfgs" else least_squares
    if name == "adam":
        share = choose_dropout(dropout, model.n_units, data)
        function = partial(adam, dropout=share, run_type=run_type)
        scale = min(1, (effort.full_rows / _work(data)) ** 0.5)
        stage, final = max(1, round(stage * scale)), max(2, round(final * scale))
    elif wants_dropout:
        warn_unused("dropout", 'solver="adam"')
    # The noisier the summed loss, the more penalty it needs.
    size = max(1.0, data.dispersion(*data.derivatives(data.constant())))
    ratio *= size ** (1 / (n_stages - 1))
    alphas = [
        size * _STRONGEST_ALPHA / ratio**k if is_auto(alpha) else float(alpha)
        for k in range(n_stages)
    ]
    if not is_auto(max_iter):
        stage, final = min(stage, max_iter), max_iter
    fixed = not is_auto(alpha), not is_auto(max_iter)
    stretch = min(_PATIENT_CELLS // data.X.size, len(data) // _ROWS_PER_STRETCH)
    stretch = max(stretch, 1) if name == "adam" else 1
    return Plan(
        name, function, function, alphas, stage, final, *fixed, most_stretch=stretch
    )

"""The choices that the shape of the data decides: solver, penalties and lengths."""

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
# The penalty of a search's first stage.
_STRONGEST_ALPHA = 10.0
# With groups it is stronger by their size, up to this factor.
_MAX_GROUP_FACTOR = 15.0
# Adam holds about 80 bytes per parameter, and L-BFGS 250.
_MAX_PARAMS = 20_000_000
# Least squares beats Adam up to this many parameters, and cells in its Jacobian.
_LEAST_SQUARES_PARAMS, _LEAST_SQUARES_CELLS = 200, 200_000
# L-BFGS is as good as Adam up to this many parameters, and rows.
_LBFGS_PARAMS, _LBFGS_ROWS = 500, 1000
#: Past this many outputs the readout sets the time, and passes and units get fewer.
MANY_OUTPUTS = 32
# Only a network with this many units has some to spare for dropout.
_WIDE = 64


class _Schedule(NamedTuple):
    n_stages: int
    alpha_ratio: float
    stage_length: int
    final_length: int


class Effort(NamedTuple):
    """How long Adam trains, and how large a blend becomes.

    Attributes
    ----------
    schedule : tuple
        The stages, the ratio of their penalties, and the passes in a stage and in the
        longest refit.
    full_rows : int
        Past this many rows the passes fall as the root of the rows.
    width : float
        A factor on a network's units.
    n_networks : tuple of int
        Of each kind: on a small table, and on a large one.
    tree_rows : int
        The most rows for the trees that sparse boxes start from.
    oblique_gain, deep_gain : float
        The `least_gain` of oblique boxes and of deep ridges, the costly kinds.
    """

    schedule: _Schedule
    full_rows: int
    width: float
    n_networks: tuple[int, int]
    tree_rows: int = 0
    oblique_gain: float = 0.0
    deep_gain: float = 0.0


EFFORTS = {
    "quick": Effort(_Schedule(4, 12.0, 5, 28), 800, 0.6, (1, 1), 5000, 1.0, 0.04),
    "normal": Effort(_Schedule(7, 3.5, 8, 60), 2000, 1.0, (2, 1), 16_000, 0.01, 0.05),
    "thorough": Effort(
        _Schedule(7, 5.0, 10, 90), 12_000, 1.5, (5, 3), 50_000, 0.0, 0.01
    ),
}
# A family of one small network can afford more passes than a blend.
_ONE_NETWORK = Effort(_Schedule(7, 5.0, 8, 60), 15_000, 1.0, (1, 1))
# SciPy's solvers converge, so on clean data they gain from far weaker penalties.
_SCHEDULES = {
    "lbfgs": _Schedule(7, 10.0, 50, 500),
    "least_squares": _Schedule(12, 10.0, 12, 300),
}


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
    """

    name: str
    solver: Solver
    refit: Solver
    alphas: list[float]
    stage_length: int
    final_length: int
    fixed_alpha: bool
    fixed_length: bool

    @property
    def searches(self) -> bool:
        """Whether anything is left to choose."""
        return not (self.fixed_alpha and self.fixed_length)

    @property
    def blind_alpha(self) -> float:
        """The penalty when no rows are held out."""
        return self.alphas[0] if self.fixed_alpha else DEFAULT_ALPHA

    def refit_length(self, stage: float) -> int:
        """Return the iterations on all rows: more, the later the best stage was."""
        share = 1 if self.fixed_length else (stage + 1) / (len(self.alphas) + 1)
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
    name = (
        "adam"
        if wants_dropout and solver == "auto"
        else _choose_solver(solver, model, data)
    )
    n_stages, ratio, stage, final = _SCHEDULES.get(name, effort.schedule)
    function: Solver = lbfgs if name == "lbfgs" else least_squares
    if name == "adam":
        share = choose_dropout(dropout, model.n_units, data)
        function = partial(adam, dropout=share, run_type=run_type)
        work = len(data) * max(1, len(data.baseline) / MANY_OUTPUTS) ** 0.5
        scale = min(1, (effort.full_rows / work) ** 0.5)
        stage, final = max(1, round(stage * scale)), max(2, round(final * scale))
    elif wants_dropout:
        warn_unused("dropout", 'solver="adam"')
    # A group of near-copies counts many times in the summed loss, so it needs more penalty.
    n_groups = data.sample.groups.max() + 1 if data.sample else len(data)
    size = min(len(data) / n_groups, _MAX_GROUP_FACTOR)
    ratio *= size ** (1 / (n_stages - 1))
    alphas = [
        size * _STRONGEST_ALPHA / ratio**k if is_auto(alpha) else float(alpha)
        for k in range(n_stages)
    ]
    if not is_auto(max_iter):
        stage, final = min(stage, max_iter), max_iter
    fixed = not is_auto(alpha), not is_auto(max_iter)
    return Plan(name, function, function, alphas, stage, final, *fixed)

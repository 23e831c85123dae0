"""The choices that the shape of the data decides: size, solver, and length."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime.checks import is_auto
from .adam import adam
from .full_batch import MAX_JACOBIAN, jacobian_size, lbfgs, least_squares
from .losses import LogLoss, SquaredError
from .objective import Data, Solver

SOLVERS = ("auto", "lbfgs", "least_squares", "adam")
# Adam holds about 80 bytes per parameter, and L-BFGS 250.
_MAX_PARAMS = 20_000_000
# A network of "auto" size has this many units, or fewer to stay within the parameters.
AUTO_UNITS, _AUTO_PARAMS = 128, 100_000
# Two networks are averaged, or with fewer rows than this four.
_FEW_ROWS = 2000
# Past this many rows, Adam makes fewer passes.
_MANY_ROWS = 20_000
# SciPy's solvers are as good as Adam, or better, on small networks and few rows.
_LEAST_SQUARES_PARAMS, _LEAST_SQUARES_CELLS = 200, 200_000
_LBFGS_PARAMS, _LBFGS_ROWS = 500, 1000
# Only a network with this many units has some to spare for dropout.
_WIDE = 64
_CLASS_DROPOUT, _VALUE_DROPOUT = 0.1, 0.03
_STRONGEST_ALPHA = 10.0


class _Schedule(NamedTuple):
    n_stages: int
    alpha_ratio: float
    stage_length: int
    final_length: int


# SciPy's solvers converge, so on clean data they gain from far weaker penalties.
_SCHEDULES = {
    "adam": _Schedule(7, 5.0, 8, 60),
    "lbfgs": _Schedule(7, 10.0, 50, 500),
    "least_squares": _Schedule(12, 10.0, 12, 300),
}


@dataclass
class Plan:
    """How a network is to be trained.

    Attributes
    ----------
    solver_name : str
    solver : Solver
    alphas : list of float
        The penalty of each stage of the search.
    stage_length : int
        The solver's iterations in a stage.
    final_length : int
        The most iterations in the training on all rows.
    fixed_alpha, fixed_length : bool
        Whether the user set the penalty, and that number.
    """

    solver_name: str
    solver: Solver
    alphas: list[float]
    stage_length: int
    final_length: int
    fixed_alpha: bool
    fixed_length: bool


def choose_sizes(
    per_unit: int, n_transfers: int, n_units: Any, n_networks: Any, data: Data
) -> list[int]:
    """Return the number of units in each of the networks to be averaged."""
    if is_auto(n_units):
        count = 4 if len(data) < _FEW_ROWS else 2
        count = count if is_auto(n_networks) else n_networks
        size = np.clip(_AUTO_PARAMS // max(per_unit, 1), 8, AUTO_UNITS)
        n_units = count * max(int(size), n_transfers)
    else:
        count = max(1, n_units // AUTO_UNITS) if is_auto(n_networks) else n_networks
    if n_units < count * n_transfers:
        raise ValueError(
            f"n_units={n_units} is too few for {count} network(s) of {n_transfers} "
            "transfer function(s). Raise n_units, or lower n_networks."
        )
    sizes = [n_units // count + (k < n_units % count) for k in range(count)]
    sizes = [min(size, max(len(data), n_transfers)) for size in sizes]
    check_size(sum(sizes) * (per_unit + len(data.baseline)), "n_units")
    return sizes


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
    cells = jacobian_size(data.y.size, n_free)
    is_squared = isinstance(data.loss, SquaredError)
    if solver == "least_squares" and not is_squared:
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
    if is_squared and n_free <= _LEAST_SQUARES_PARAMS and cells <= _LEAST_SQUARES_CELLS:
        return "least_squares"
    is_small = n_free <= _LBFGS_PARAMS and model.n_units < min(_WIDE, len(data) / 2)
    return "lbfgs" if is_small and len(data) <= _LBFGS_ROWS else "adam"


def choose_dropout(dropout: Any, n_units: int, data: Data) -> float:
    """Return the share of units that Adam drops from each row."""
    if not is_auto(dropout):
        return float(dropout)
    share = _CLASS_DROPOUT if isinstance(data.loss, LogLoss) else _VALUE_DROPOUT
    return share * (n_units >= _WIDE)


def make_plan(
    model: Any, data: Data, *, solver: str, alpha: Any, max_iter: Any, dropout: Any
) -> Plan:
    """Fill in whichever of the estimator's parameters are "auto"."""
    name = _choose_solver(solver, model, data)
    n_stages, ratio, stage, final = _SCHEDULES[name]
    function: Solver = lbfgs if name == "lbfgs" else least_squares
    if name == "adam":
        function = partial(adam, dropout=choose_dropout(dropout, model.n_units, data))
        scale = min(1, (_MANY_ROWS / len(data)) ** 0.7)
        stage, final = max(1, round(stage * scale)), max(2, round(final * scale))
    alphas = [
        _STRONGEST_ALPHA / ratio**k if is_auto(alpha) else float(alpha)
        for k in range(n_stages)
    ]
    if not is_auto(max_iter):
        stage, final = min(stage, max_iter), max_iter
    return Plan(
        name, function, alphas, stage, final, not is_auto(alpha), not is_auto(max_iter)
    )

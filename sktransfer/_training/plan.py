"""The choices that the shape of the data decides: size, solver, and length."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._checks import is_auto
from .._losses import LogLoss, SquaredError
from ..transfer import Transfer
from .adam import adam
from .full_batch import MAX_JACOBIAN, jacobian_size, lbfgs, least_squares
from .objective import Data, Solver

SOLVERS = ("auto", "lbfgs", "least_squares", "adam")
# Adam holds about 80 bytes per parameter, and L-BFGS 250.
MAX_PARAMS = 20_000_000

UNITS = 128
# A network of "auto" size gets fewer units rather than more parameters than this.
_AUTO_PARAMS = 100_000
# With fewer rows, more networks are averaged, and so more folds are validated.
FEW_ROWS = 2000
# Past this many rows, Adam makes fewer passes.
_MANY_ROWS = 20_000
# "auto" takes least squares up to this many parameters and Jacobian cells.
_SMALL_NETWORK, _SMALL_JACOBIAN = 200, 200_000
DROPOUT = 0.07
REG_DROPOUT = 0.03
ALPHA0 = 10.0
FACTOR = 5.0
N_STAGES = 7
STAGE = 8
FINAL = 80
NETWORKS = 2
LBFGS_ROWS = 1000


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
    fixed_length : bool
        Whether the user set that number.
    """

    solver_name: str
    solver: Solver
    alphas: list[float]
    stage_length: int
    final_length: int
    fixed_length: bool


def choose_sizes(
    transfers: list[Transfer], n_units: Any, n_networks: Any, data: Data
) -> list[int]:
    """Return the number of units in each of the networks to be averaged."""
    n_features = data.X.shape[1]
    per_unit = max(transfer.n_params(n_features) for transfer in transfers)
    if is_auto(n_units):
        count = NETWORKS * (2 if len(data) < FEW_ROWS else 1)
        count = count if is_auto(n_networks) else n_networks
        size = np.clip(_AUTO_PARAMS // max(per_unit, 1), 8, UNITS)
        n_units = count * max(int(size), len(transfers))
    else:
        count = max(1, n_units // UNITS) if is_auto(n_networks) else n_networks
    if n_units < count * len(transfers):
        raise ValueError(
            f"n_units={n_units} is too few for {count} network(s) of {len(transfers)} "
            "transfer function(s). Raise n_units, or lower n_networks."
        )
    sizes = [n_units // count + (k < n_units % count) for k in range(count)]
    sizes = [min(size, max(len(data), len(transfers))) for size in sizes]
    if sum(sizes) * per_unit > MAX_PARAMS:
        raise ValueError(
            f"{sum(sizes):,} units on {n_features:,} features would have "
            f"{sum(sizes) * per_unit:,} parameters, and the limit is {MAX_PARAMS:,}. "
            "Lower n_units, choose a transfer with fewer parameters, or drop features."
        )
    return sizes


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
    if is_squared and n_free <= _SMALL_NETWORK and cells <= _SMALL_JACOBIAN:
        return "least_squares"
    if len(data) <= LBFGS_ROWS and model.n_units < min(UNITS // 2, len(data) / 2) and n_free <= 500:
        return "lbfgs"
    return "adam"


def choose_dropout(dropout: Any, n_units: int, data: Data) -> float:
    """Return the share of units that Adam drops from each row."""
    if not is_auto(dropout):
        return float(dropout)
    share = DROPOUT if isinstance(data.loss, LogLoss) else REG_DROPOUT
    return share * (n_units >= UNITS // 2)


def make_plan(
    model: Any, data: Data, *, solver: str, alpha: Any, max_iter: Any, dropout: Any
) -> Plan:
    """Fill in whichever of the estimator's parameters are "auto"."""
    name = _choose_solver(solver, model, data)
    function: Solver
    if name == "adam":
        function = partial(adam, dropout=choose_dropout(dropout, model.n_units, data))
        scale = min(1, (_MANY_ROWS / len(data)) ** 0.7)
        stage, final = max(1, round(STAGE * scale)), max(2, round(FINAL * scale))
        alphas = ALPHA0 / FACTOR ** np.arange(N_STAGES)
    else:  # These converge, so on clean data they gain from far weaker penalties.
        function = lbfgs if name == "lbfgs" else least_squares
        stage, final = (50, 500) if name == "lbfgs" else (12, 300)
        alphas = ALPHA0 / 10.0 ** np.arange(7 if name == "lbfgs" else 12)
    if not is_auto(alpha):
        alphas = np.full(N_STAGES, float(alpha))
    if not is_auto(max_iter):
        stage, final = min(stage, max_iter), max_iter
    return Plan(name, function, alphas.tolist(), stage, final, not is_auto(max_iter))

"""The three kinds of network in a blend, untrained.

Each wins on other tables: sparse boxes where thresholds on a few columns decide,
oblique boxes where the classes or the surface curve in many, and ridges where the
rows are few and the features many.
"""

import numpy as np

from ..._runtime.typing import Array
from ..._training.objective import Data
from ...transfer._base import Units, fill_missing
from .network import Network
from .oblique import start_oblique
from .ridges import start_ridges
from .start import SAMPLE_ROWS, STIFFNESS, assemble, draw_rows
from .trees import start_sparse

KINDS = ("oblique_boxes", "sparse_boxes", "ridges")
# The rows from which a network starts.
_SEED_ROWS = 6000


def start_member(
    kind: str,
    n_units: int,
    data: Data,
    rows: Array,
    stand_ins: Array,
    rng: np.random.Generator,
    *,
    linear: bool,
) -> Network:
    """Return a network that has seen only some rows, and predicts the best constant."""
    drawn = rows[draw_rows(data.weights[rows], _SEED_ROWS, rng)]
    seed = data.take(rng.permutation(drawn))
    seed.X = fill_missing(seed.X, stand_ins)
    if len(rows) > _SEED_ROWS:  # The draw has already heeded the weights.
        seed.weights = np.ones_like(seed.weights)
    sample = seed.X[:SAMPLE_ROWS].astype(float)
    centers = np.resize(seed.X[:n_units], (n_units, len(stand_ins))).astype(float)
    group: tuple[Units, Array]
    if kind == "oblique_boxes":
        group = start_oblique(centers, sample, stand_ins, rng)
    elif kind == "sparse_boxes":
        group = start_sparse(n_units, seed, rng)
    else:
        group = start_ridges(centers, sample, rng)
    return assemble([group], sample, data, stand_ins, STIFFNESS, linear=linear)

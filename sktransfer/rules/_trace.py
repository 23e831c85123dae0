"""Windows as they turn into boxes, round by round, for showing how rules come about."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._runtime.checks import make_rng
from .._runtime.typing import Array
from .._tables.columns import as_table, column_names
from .._tables.encoder import NUMBER
from .._tables.schema import Schema
from .._training.adam import count_batches
from ..transfer import Biradial
from ._steepen import MAX_ROWS, fresh_units, steepening_rounds
from ._teacher import Teacher, unwrap

# The steps of training in a round.
_STEPS = 100


def trace_windows(
    model: Any, X: Any, feature: str | int, *, random_state: Any = 0
) -> tuple[Array, Array]:
    """Distil a model into biradial units, steepen them, and return one column's windows.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : array-like or data frame of shape (n_rows, n_features)
    feature : str or int
        A numeric column: a frame's name for it, or its position in an array.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    values : ndarray of shape (200,)
        Across the column's range, in its own units.
    windows : ndarray of shape (n_rounds, n_units, 200)
        Each unit's factor for this column after each round. The units come in falling
        order of their last weight times the height of their last window's edge.
    """
    check_is_fitted(model)
    rng, table = make_rng(random_state), as_table(X)
    schema, names = Schema.infer(table), list(column_names(table))
    cells = schema.read(table)
    rows = rng.permutation(len(cells))[:MAX_ROWS]
    outputs = Teacher(*unwrap(model), table).predict(X)[rows]
    network, data, encoder = fresh_units(schema, cells[rows], outputs, rng)
    column = names.index(feature) if feature in names else -1
    own = (encoder.columns == column) & (encoder.kinds == NUMBER)
    if own.sum() != 1:
        raise ValueError(
            f"feature must be a numeric column of X that varies; got {feature!r}."
        )
    present = cells[:, encoder.inputs[own]]
    values = np.linspace(np.nanmin(present), np.nanmax(present), 200)
    line = encoder.select(own).transform(np.tile(values[:, None], cells.shape[1]))

    rounds = steepening_rounds(network, data, rng, _STEPS // count_batches(len(data)))
    parts = [network.split(network.params) for network in rounds]
    units = [geometry[0][:, np.tile(own, 3)] for geometry, _ in parts]
    windows = np.array([Biradial().forward(params, line)[0].T for params in units])
    effects = np.linalg.norm(parts[-1][1][:-1], axis=1) * np.ptp(windows[-1], axis=1)
    return values, windows[:, np.argsort(-effects, kind="stable")]

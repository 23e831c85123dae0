"""The windows of rule extraction, round by round, for showing how boxes come about."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._runtime.checks import make_rng
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.columns import as_table, column_names
from .._tables.encoder import NUMBER, Encoder, encode_rows
from .._tables.sample import distinct_rows
from .._tables.schema import Schema
from .._training.losses import LogLoss
from .._training.objective import Data
from ..transfer import Biradial
from ._steepen import steepening_rounds


def trace_windows(
    model: Any, X: Any, feature: str | int, *, random_state: Any = 0
) -> tuple[Array, Array]:
    """Run the steepening that `extract_rules` begins with, and return one column's windows.

    Parameters
    ----------
    model : fitted classifier, Pipeline or search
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
    table = as_table(X)
    schema, names = Schema.infer(table), list(column_names(table))
    cells = schema.read(table)
    classes, labels = np.unique(model.predict(X), return_inverse=True)
    sample = distinct_rows(cells, labels, np.ones(len(cells)), schema.categorical)
    encoder = Encoder.fit(schema, cells, sample, warp=True, squeeze=True)
    column = names.index(feature) if feature in names else -1
    own = (encoder.columns == column) & (encoder.kinds == NUMBER)
    if not own.any():
        raise ValueError(
            f"feature must be a numeric column of X that varies; got {feature!r}."
        )
    values = np.linspace(np.nanmin(cells[:, column]), np.nanmax(cells[:, column]), 200)
    line = encoder.select(own).transform(np.tile(values[:, None], len(names)))

    features, loss = (
        encode_rows(encoder, cells, sample.rows),
        LogLoss(max(2, len(classes))),
    )
    data = Data(features, labels[sample.rows], sample.weights, loss)
    with Workers(1) as workers:
        rounds = list(
            steepening_rounds(data, encoder.stand_ins, make_rng(random_state), workers)
        )
    parts = [network.split(network.params) for network in rounds]
    units = [geometry[0][:, np.tile(own, 3)] for geometry, _ in parts]
    windows = np.array([Biradial().forward(params, line)[0].T for params in units])
    effects = np.linalg.norm(parts[-1][1][:-1], axis=1) * np.ptp(windows[-1], axis=1)
    return values, windows[:, np.argsort(-effects, kind="stable")]

"""The graph of an estimator that is a network, from its cells to its outputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from .._models.fitted import Fitted
from ._cells import Table, text_columns
from ._features import encode
from ._source import Source

# A block's rows times the units and the features, which bounds its largest array.
_BLOCK_SIZE = 2**22
_MIN_ROWS, _MAX_ROWS = 8, 256


def _features_and_raw(model: Fitted, cells: Any) -> tuple[Any, Any]:
    """Return the features, with the rows last, and the raw outputs, with the rows first."""
    if imputer := model.imputer:
        given, has_missing = cells, np.isnan(cells).astype(float).sum(axis=1) > 0
        cells = cells.graph.update_rows(
            given, has_missing, lambda rows: imputer.fill_each(given[rows])
        )
    inside = np.where(np.isnan(cells), np.nan, model.ranges.clip(cells))
    features = encode(model.encoder, inside)
    return features, model.graph(cells, features)


def _by_blocks(
    model: Any, table: Table, offset: Any, finish: Callable[..., Any]
) -> Any:
    """Return ``finish(cells, features, raw)`` for all the rows."""
    n_units = getattr(model._network, "smooth", model._network).n_units
    most = _BLOCK_SIZE // (n_units * len(model._encoder.columns))
    rows, n_fields = table.read(model._schema), len(model._schema.fields)
    if offset is not None:
        rows.graph.refuse(~(abs(offset) < np.inf))
        rows = np.concatenate([rows, offset], axis=1)

    def evaluate(block: Any) -> Any:
        cells = block if offset is None else block[:, np.arange(n_fields)]
        features, raw = _features_and_raw(model._model, cells)
        if offset is not None:
            factors = model._scaled_offset(np.ones((1, 1)))
            raw = raw + factors * block[:, n_fields + np.arange(factors.size)]
        return finish(cells, features.T, raw)

    return rows.graph.map_blocks(
        evaluate, rows, int(np.clip(most, _MIN_ROWS, _MAX_ROWS))
    )


def _classify(model: Any, table: Table, offset: Any = None) -> list[Any]:
    raw = _by_blocks(model, table, offset, lambda cells, features, raw: raw)
    if model._is_multilabel:
        return [(raw > 0).astype(np.int64), expit(raw)]
    if model._is_binary():
        raw = raw * np.array([0, 1])
    return [raw.argmax(axis=1), raw.graph.add("Softmax", raw, axis=1)]


def _regress(model: Any, coverage: Any, table: Table, offset: Any = None) -> list[Any]:
    scale = replace(model._target_scale, is_vector=False)

    def finish(cells: Any, features: Any, raw: Any) -> Any:
        prediction = scale.restore(model._linked(raw))
        if coverage is None:
            return prediction
        shares = [(1 - coverage) / 2, (1 + coverage) / 2]
        bounds = model._quantiles(cells, features, raw, shares)
        return np.concatenate([prediction, *bounds], axis=1)

    found = _by_blocks(model, table, offset, finish)
    places = np.arange(3 * len(scale.scales)).reshape(3, -1)
    return [found] if coverage is None else [found[:, own] for own in places]


def network_source(model: Any, coverage: float | None) -> Source:
    """Return a fitted BiradialRBF or TAMLP estimator as a source."""
    classes, fields = getattr(model, "classes_", None), model._schema.fields
    return Source(
        list(getattr(model, "feature_names_in_", [])),
        model.n_features_in_,
        dict.fromkeys(range(model.n_features_in_), False) | text_columns(fields),
        classes,
        len(model._target_scale.scales if classes is None else classes),
        partial(_regress, model, coverage)
        if classes is None
        else partial(_classify, model),
        model._scaled_offset(np.ones((1, 1))).size * model._has_offset,
        getattr(model, "_is_multilabel", False),
    )

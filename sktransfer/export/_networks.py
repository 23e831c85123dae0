"""The graph of an estimator that is a network, from its cells to its outputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._models.fitted import Fitted
from .._models.rbf.spread import _MAX_PREDICTIONS, Spread
from .._tables.scores import TextScore
from .._training.losses import Tweedie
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
    features = encode(model.encoder, inside.T)
    return features, model.graph(cells, features)


def _interpolate(x: Any, points: Any, values: Any) -> Any:
    """Do `np.interp` of a column x, for each column of `values`."""
    gaps = np.diff(points, prepend=points[0])
    ramps = np.clip((x - (points - gaps)) / np.where(gaps, gaps, 1), 0, 1)
    passed = np.where(gaps > 0, ramps, x >= np.r_[-np.inf, points[1:]])
    return passed @ np.diff(values, axis=0, prepend=0)


def _quantiles(spread: Spread, features: Any, predicted: Any, shares: Any) -> list[Any]:
    """Return what `Spread.quantiles` does, as a matrix for each share."""
    n_outputs = len(spread.levels)
    shown = predicted.T[np.arange(min(n_outputs, _MAX_PREDICTIONS))]
    logs = spread.network.graph(np.concatenate([features, np.arcsinh(shown)]))
    found = [
        _interpolate(
            predicted[:, [k]],
            spread.levels[k].astype(float),
            np.array(
                [np.interp(shares, spread.shares, row) for row in spread.tables[k]]
            ),
        )
        for k in range(n_outputs)
    ]
    sizes, errors = Tweedie().predict(logs), np.concatenate(found, axis=1)
    places = np.arange(n_outputs * len(shares)).reshape(n_outputs, -1).T
    return [predicted + sizes * errors[:, own] for own in places]


def _by_blocks(model: Any, table: Table, finish: Callable[[Any, Any], Any]) -> Any:
    """Return ``finish(features, raw)`` for all the rows."""
    n_units = getattr(model._network, "smooth", model._network).n_units
    most = _BLOCK_SIZE // (n_units * len(model._encoder.columns))
    cells = table.read(model._schema)
    return cells.graph.map_blocks(
        lambda block: finish(*_features_and_raw(model._model, block)),
        cells,
        int(np.clip(most, _MIN_ROWS, _MAX_ROWS)),
    )


def _classify(model: Any, table: Table) -> list[Any]:
    raw = _by_blocks(model, table, lambda _, raw: raw)
    if len(model.classes_) == 2:
        raw = raw * np.array([0, 1])
    return [raw.argmax(axis=1), raw.graph.add("Softmax", raw, axis=1)]


def _regress(model: Any, coverage: float | None, table: Table) -> list[Any]:
    scale = replace(model._target_scale, is_vector=False)

    def finish(features: Any, raw: Any) -> Any:
        prediction = scale.restore(model._linked(raw))
        if coverage is None:
            return prediction
        shares = [(1 - coverage) / 2, (1 + coverage) / 2]
        scaled = _quantiles(
            model._spread, features, model._scaled_predictions(raw), shares
        )
        bounds = [np.clip(scale.restore(bound), *model._limits) for bound in scaled]
        return np.concatenate([prediction, *bounds], axis=1)

    found = _by_blocks(model, table, finish)
    places = np.arange(3 * len(scale.scales)).reshape(3, -1)
    return [found] if coverage is None else [found[:, own] for own in places]


def network_source(model: Any, coverage: float | None) -> Source:
    """Return a fitted BiradialRBF or TAMLP estimator as a source."""
    names, fields = list(getattr(model, "feature_names_in_", [])), model._schema.fields
    if texts := sorted({f.source for f in fields if isinstance(f, TextScore)}):
        shown = [names[j] for j in texts] if names else texts
        raise ValueError(
            f"The model reads the columns {shown} as free text, which ONNX's operators "
            f"cannot split into words. Fit with categorical_features={shown}, which reads "
            "each whole value as a level, or without those columns."
        )
    classes = getattr(model, "classes_", None)
    return Source(
        names,
        model.n_features_in_,
        dict.fromkeys(range(model.n_features_in_), False) | text_columns(fields),
        classes,
        len(model._target_scale.scales if classes is None else classes),
        partial(_regress, model, coverage)
        if classes is None
        else partial(_classify, model),
    )

"""The graph of an estimator that is a network, from its cells to its outputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._models.rbf.spread import _MAX_PREDICTIONS, Spread
from .._tables.scores import TextScore
from .._training.extrapolation import Extrapolation
from .._training.losses import Tweedie
from ._cells import Table, text_columns
from ._features import encode
from ._source import Source

# A block's rows times the units and the features, which bounds its largest array.
_BLOCK_SIZE = 2**22
_MIN_ROWS, _MAX_ROWS = 8, 256


def _excess(values: Any) -> Any:
    """Return the values that are above 0, and 0 for the others and for NaN."""
    return np.where(values > 0, values, 0)


def _extrapolate(limits: Extrapolation, cells: Any, features: Any, raw: Any) -> Any:
    """Add the forecaster's part and the trends, as `Extrapolation.apply` does."""
    lows, highs = limits.lows[:, None], limits.highs[:, None]
    if limits.forecaster is not None:
        clocks = limits.clocks
        ramps = limits.ramp * (highs[clocks] - lows[clocks])
        shares = np.minimum(_excess(cells[clocks] - highs[clocks]) / ramps, 1).max(
            axis=0
        )

        def handed_over(late: Any) -> Any:
            own = raw[late]
            changes = limits.forecaster.graph(features[:, late]) - own
            return own + limits.handover * shares[late][:, None] * changes

        raw = cells.graph.update_rows(raw, shares > 0, handed_over)
    if not len(limits.columns):
        return raw
    sides, spans = limits.sides[:, None], limits.spans[:, None]
    edges = np.where(sides > 0, highs[limits.columns], lows[limits.columns])
    past = _excess((cells[limits.columns] - edges) * (sides / spans))
    return raw + np.minimum(past, limits.reach).T @ limits.slopes


def _features_and_raw(model: Any, cells: Any) -> tuple[Any, Any]:
    """Return the features, with the rows last, and the raw outputs, with the rows first."""
    inside = cells = cells.T
    if limits := model._extrapolation:
        lows, highs = limits.lows[:, None], limits.highs[:, None]
        inside = np.where(np.isnan(cells), np.nan, np.clip(cells, lows, highs))
    features = encode(model._encoder, inside)
    raw = model._network.graph(features)
    return features, _extrapolate(limits, cells, features, raw) if limits else raw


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
    most = _BLOCK_SIZE // (model.n_units_ * len(model._encoder.columns))
    cells = table.read(model._schema)
    return cells.graph.map_blocks(
        lambda block: finish(*_features_and_raw(model, block)),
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

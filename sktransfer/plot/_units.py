"""What a unit computes: alone, and in a fitted network."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._models.rbf.blended import Blended
from .._models.rbf.network import Network
from .._runtime.checks import check_count
from .._runtime.typing import Array
from ..transfer import Transfer, get_transfer
from ._axes import (
    LOWERS,
    RAISES,
    color,
    column_names,
    find_columns,
    get_axes,
    label_axis,
    padded_range,
    require,
    scatter_rows,
    signed,
    some_rows,
    text,
)

_REACH, _COVERAGE = 3.0, 0.3
# A fresh unit is symmetric, which would hide shears and leaks, so its
# parameters are raised: the first not at all, and the last by this much.
_JITTER = 0.6
_GRID_POINTS = 60
_PROBE_ROWS = 500
# In a network of more units than this, a unit is left out if its output has this
# correlation with that of a more influential one.
_FEW_UNITS, _ALIKE = 30, 0.7
_LABEL_BOX = {"color": "white", "alpha": 0.85, "pad": 1}


def plot_transfer(
    transfer: str | Transfer,
    n_features: int = 2,
    *,
    params: Any = None,
    colorbar: bool = True,
    ax: Any = None,
) -> Any:
    """Draw one unit's output: a curve over one feature, or contours over two.

    Parameters
    ----------
    transfer : str or Transfer
    n_features : {1, 2}, default=2
    params : array-like of shape (transfer.n_params(n_features),), optional
        By default those of a typical unit near the origin.
    colorbar : bool, default=True
        Whether contours get one.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> plot_transfer("biradial").get_title()
    'biradial'
    """
    function = get_transfer(transfer)
    if n_features not in (1, 2):
        raise ValueError(f"n_features must be 1 or 2; got {n_features!r}.")
    if params is None:
        rng, center = np.random.default_rng(1), np.zeros((1, n_features))
        rows = rng.normal(size=(256, n_features))
        params = function.initialize(center, rows, _COVERAGE, rng)
        params = params + np.linspace(0, _JITTER, params.size)
    unit = np.array(params, float).reshape(1, -1)
    if unit.size != function.n_params(n_features):
        raise ValueError(
            f"params must have {function.n_params(n_features)} values; got {unit.size}."
        )
    ax, line = get_axes(ax), np.linspace(-_REACH, _REACH, 400 // n_features)
    grid = np.stack(np.meshgrid(*[line] * n_features), axis=-1)
    outputs = function.forward(unit, grid.reshape(-1, n_features))[0]
    if n_features == 1:
        ax.plot(line, outputs[:, 0])
        ax.set(xlabel="$x$", ylabel="output")
    else:
        filled = ax.contourf(line, line, outputs.reshape(grid.shape[:2]), levels=12)
        if colorbar:
            ax.figure.colorbar(filled, ax=ax, label="output")
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
    ax.set_title(text(function.name or type(function).__name__))
    return ax


def plot_units(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    features: Sequence[str | int] | None = None,
    max_units: int = 10,
    ax: Any = None,
) -> Any:
    """Draw a fitted network's most influential units over the rows.

    Over two features a unit is its contour at half its height. Over one it is its
    curve, scaled to a height of 1. The other columns are held at the row where that
    unit is most active. A unit's label is what it adds to the raw output on its shaded,
    active side. The larger that is, the thicker its line. A network of over 30
    units has many that are alike, and of those only the most influential is drawn.

    Parameters
    ----------
    estimator : fitted BiradialRBF, IncNet, TAMLP or FSM estimator
    X : array-like or data frame of shape (n_rows, n_features)
    y : array-like of shape (n_rows,), optional
        Colours the rows, or over one feature is drawn against it.
    features : one or two names or positions, optional
        Numeric columns; by default the two most important.
    max_units : int, default=10
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "_unit_effects", "a network (rules have plot_rule_boxes)")
    check_count("max_units", max_units)
    cells = np.asarray(estimator._read(X), float)
    names, fields = column_names(estimator), estimator._schema.fields
    columns = _numeric_columns(estimator, features, names)
    limits = [padded_range(cells[:, j], names[j]) for j in columns]
    lines = [
        np.linspace(*ends, _GRID_POINTS * (5 if len(columns) == 1 else 1))
        for ends in limits
    ]
    slices = _slices(estimator, cells, columns, lines, max_units)
    styles, key = _styles(estimator, slices)
    ax = get_axes(ax)
    shapes = [(v - v.min()) / np.ptp(v) for v in slices.values()]
    if len(columns) == 1:
        _draw_curves(ax, lines[0], shapes, styles, cells[:, columns[0]], y)
    else:
        for heights, (label, style) in zip(shapes, styles, strict=True):
            edge = ax.contour(
                *lines, heights, [0.5], colors=style["color"], linewidths=style["lw"]
            )
            for drawn in ax.clabel(edge, fmt={0.5: label}, fontsize="small", zorder=4):
                drawn.set_bbox(_LABEL_BOX)
            ax.contourf(*lines, heights, [0.5, 1], colors=style["color"], alpha=0.04)
        if y is None:
            ax.scatter(*cells[some_rows(len(cells))][:, columns].T, 12, "0.6", lw=0)
        else:
            scatter_rows(ax, cells[:, columns], y, getattr(estimator, "classes_", ()))
        label_axis(ax.yaxis, text(names[columns[1]]), fields[columns[1]])
    label_axis(ax.xaxis, text(names[columns[0]]), fields[columns[0]])
    ax.set_title(f"{len(slices)} of {estimator.n_units_} units{key}", fontsize="medium")
    return ax


def _styles(
    estimator: Any, slices: dict[int, Array]
) -> tuple[list[tuple[str, dict[str, Any]]], str]:
    """Return each drawn unit's label and line, and the words that explain the labels."""
    sizes = np.array([np.ptp(heights) for heights in slices.values()])
    widths = 0.6 + 2 * sizes / sizes.max(initial=0)
    network: Any = getattr(estimator, "_network", None)
    if isinstance(network, Network):
        weights = network.split(network.params)[1]
    elif isinstance(network, Blended):
        smooth, boxes = network.smooth, network.boxes
        readout = smooth.split(smooth.params)[1][: smooth.n_units]
        weights = np.vstack([readout, boxes.params[boxes.units]])
    else:  # Other units have no plain readout, and are told apart by their numbers.
        lines = [{"color": "0.2", "lw": width} for width in widths]
        return list(zip(map(str, slices), lines, strict=True)), ", by their numbers"
    weights = weights[list(slices)]
    changes = weights * (sizes / np.linalg.norm(weights, axis=1))[:, None]
    if not is_classifier(estimator):
        is_log = estimator._log_link
        changes = changes[:, 0] * (1 if is_log else estimator._target_scale.scales[0])
        what = "log of the prediction" if is_log else "prediction"
    elif weights.shape[1] == 1:
        changes, what = changes[:, 0], f"log odds of {text(estimator.classes_[1])}"
    else:
        changes = changes - changes.mean(axis=1, keepdims=True)
        favoured, changes = changes.argmax(axis=1), changes.max(axis=1)
        what = "logit of their colour's class"
    colors = np.where(changes > 0, RAISES, LOWERS).tolist()
    if is_classifier(estimator):
        classes = favoured if weights.shape[1] > 1 else 1 * (changes > 0)
        colors = list(map(color, classes))
    lines = [{"color": c, "lw": width} for c, width in zip(colors, widths, strict=True)]
    styles = list(zip(map(signed, changes), lines, strict=True))
    return styles, f", and what they add to the\n{what}"


def _numeric_columns(estimator: Any, features: Any, names: list[str]) -> list[int]:
    categorical = estimator._schema.categorical
    if features is None:
        ranked = np.argsort(-estimator.feature_importances_, kind="stable")
        features = sorted(ranked[~categorical[ranked]][:2].tolist()) or [0]
    columns = find_columns(features, names)
    for j in columns:
        if categorical[j]:
            raise ValueError(
                f"Column {names[j]!r} is a category; features must be numeric."
            )
    return columns


def _by_influence(effects: Array) -> Iterator[int]:
    """Yield the units whose effects vary most. In a large network, skip near copies."""
    deviations = effects.std(axis=0)
    scores = (effects - effects.mean(axis=0)) / (deviations + 1e-300)
    is_skipped = np.zeros(len(deviations), bool)
    for unit in np.argsort(-deviations, kind="stable"):
        if not is_skipped[unit]:
            yield unit
            if len(deviations) > _FEW_UNITS:
                is_skipped |= abs(scores[:, unit] @ scores) > _ALIKE * len(scores)


def _slices(
    estimator: Any, cells: Array, columns: list[int], lines: list[Array], count: int
) -> dict[int, Array]:
    """Return the effects on the grid of the units that vary most, by their numbers."""
    probes = cells[some_rows(len(cells), _PROBE_ROWS)]
    effects = estimator._unit_effects(probes)
    grid = np.stack(np.meshgrid(*lines), axis=-1)
    slices = {}
    for unit in islice(_by_influence(effects), 5 * count):
        rows = np.tile(probes[effects[:, unit].argmax()], (grid[..., 0].size, 1))
        rows[:, columns] = grid.reshape(len(rows), -1)
        heights = estimator._unit_effects(rows)[:, unit].reshape(grid.shape[:-1])
        # A unit may all but ignore these columns.
        if np.ptp(heights) > 0.25 * np.ptp(effects[:, unit]):
            slices[int(unit)] = heights
        if len(slices) == count:
            break
    return slices


def _draw_curves(
    ax: Any, line: Array, shapes: list[Array], styles: list[Any], values: Array, y: Any
) -> None:
    for k, (heights, (label, style)) in enumerate(zip(shapes, styles, strict=True)):
        ax.plot(line, heights, **style)
        # Each label has its own height, so that they do not cover each other.
        at = abs(heights - 0.9 + 0.7 * k / len(shapes)).argmin()
        ax.text(
            line[at],
            heights[at],
            label,
            color=style["color"],
            ha="center",
            bbox=_LABEL_BOX,
        )
    ax.set_ylabel("a unit's output, from its least to its most")
    if y is not None:
        rows, right = some_rows(len(values)), ax.twinx()
        shown: Any = np.asarray(y).reshape(len(values), -1)[rows, 0]
        shown = list(map(text, shown)) if shown.dtype.kind in "OUS" else shown
        right.scatter(values[rows], shown, s=6, color="0.3")
        right.set_ylabel(f"{text(getattr(y, 'name', None) or 'target')} (dots)")

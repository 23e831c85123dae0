"""What a model makes of its columns: their importance, their effects, and a row's reasons."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from .._runtime.checks import check_count
from .._runtime.threads import BLOCK_ROWS, row_blocks
from .._runtime.typing import Array
from .._tables.columns import Columns
from .._tables.fields import Ignored
from .._tables.targets import check_offset
from ._axes import (
    LOWERS,
    RAISES,
    color,
    column_names,
    find_columns,
    find_output,
    get_axes,
    label_axis,
    require,
    signed,
    some_rows,
    text,
)

# An effect is the mean over this many rows, at up to this many values or levels.
_N_ROWS, _N_POINTS, _MAX_LEVELS = 200, 80, 20
# A term of an additive model is drawn at up to this many values, and a pair at so many.
_EXACT_POINTS, _PAIR_POINTS = 2000, 24
# So that a wild cell does not squash the curve, this share is left out at either end.
_TRIMMED = 0.005
_MAX_LETTERS = 32
_N_BINS = 40
_HALF = "half the rows"
_ABOVE = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False}


def _short(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
    shown = str(value).removesuffix(" 00:00:00")
    return text(shown if len(shown) <= _MAX_LETTERS else shown[:_MAX_LETTERS] + "…")


def _largest(values: Array, labels: list[str], count: int) -> tuple[Array, list[str]]:
    """Return the largest values with their labels, and then the sum of the others."""
    check_count("max_columns", count)
    order = np.argsort(-abs(values), kind="stable")
    count += len(order) == count + 1
    shown, others = [labels[j] for j in order[:count]], order[count:]
    if not len(others):
        return values[order], shown
    rest = f"{len(others):,} other columns"
    return np.append(values[order[:count]], values[others].sum()), [*shown, rest]


def plot_importances(estimator: Any, *, max_columns: int = 15, ax: Any = None) -> Any:
    """Draw `feature_importances_`, the largest first.

    Parameters
    ----------
    estimator : fitted estimator
    max_columns : int, default=15
        The others share one bar.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "feature_importances_", "an estimator with feature_importances_")
    names = list(map(_short, column_names(estimator)))
    shares, labels = _largest(100 * estimator.feature_importances_, names, max_columns)
    ax, places = get_axes(ax), -np.arange(len(shares))
    ax.bar_label(ax.barh(places, shares, color=color(0)), fmt="%.1f", padding=3)
    ax.set_yticks(places, labels)
    ax.set(xlabel="share of the importance (%)", xmargin=0.15)
    return ax


def plot_contributions(
    estimator: Any,
    X: Any,
    row: int = 0,
    *,
    offset: Any = None,
    output: Any = None,
    max_columns: int = 10,
    ax: Any = None,
) -> Any:
    """Draw one row's reasons: how its columns lead from the baseline to its prediction.

    Parameters
    ----------
    estimator : fitted BiradialRBF or TAMLP estimator
    X : array-like or data frame of shape (n_rows, n_features)
    row : int, default=0
        The row's position in `X`.
    offset : as in `fit`
        That of all the rows of `X`. The row's own goes into its baseline.
    output : class label or int, optional
        The class, or the position among several outputs; by default the last.
    max_columns : int, default=10
        The others share one bar.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "predict_contributions", "a BiradialRBF or TAMLP estimator")
    table = estimator._as_table(X, reset=False)
    position = range(table.shape[0])[row]
    own = slice(position, position + 1)
    offset = None if offset is None else check_offset(offset, table.shape[0])[own]
    found = estimator.predict_contributions(table := table[own], offset=offset)[0]
    found, what = _raw_output(estimator, found.reshape(len(found), -1), output)
    labels = [
        f"{_short(name)} = {_cell(Columns(table)[j])}"
        for j, name in enumerate(column_names(estimator))
    ]
    steps, labels = _largest(found[:-1], labels, max_columns)
    baseline, total = float(found[-1]), float(found.sum())
    ax, places = get_axes(ax), -np.arange(len(steps))
    colors = np.where(steps > 0, RAISES, LOWERS)
    bars = ax.barh(places, steps, left=total - steps.cumsum(), color=colors)
    ax.bar_label(bars, list(map(signed, steps)), padding=3, fontsize="small")
    ax.axvline(baseline, color="0.5", ls=":", label=f"baseline: {_short(baseline)}")
    ax.axvline(total, color="0.2", lw=1, label=f"this row: {_short(total)}")
    ax.set_yticks(places, labels)
    ax.use_sticky_edges = False
    ax.set(xlabel=what, xmargin=0.3)
    ax.locator_params(axis="x", nbins=5)
    ax.legend(ncols=2, **_ABOVE)
    return ax


def _raw_output(estimator: Any, values: Array, output: Any) -> tuple[Array, str]:
    """Return one of the outputs that contributions add up to, and what it is."""
    if not is_classifier(estimator):
        what = "log of the prediction" if estimator._log_link else "prediction"
        return values[:, find_output(estimator, output, values.shape[1])], what
    k = find_output(estimator, output, len(estimator.classes_))
    is_odds = estimator._is_binary() or estimator._is_multilabel
    values = values * [-1, 1] if estimator._is_binary() else values
    what = "log odds" if is_odds else "logit"
    return values[:, k], f"{what} of {_short(estimator.classes_[k])}"


def _cell(column: Any) -> str:
    """Return a column's first cell as its user wrote it."""
    values, codes = column.factorized
    return "missing" if codes[0] < 0 else _short(values[codes[0]])


def plot_effect(
    estimator: Any,
    X: Any,
    feature: str | int,
    *,
    part: str | None = None,
    output: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the mean prediction as one column is changed in every row, and where the data lie.

    This is the partial dependence. Its band holds the middle half of the rows. Of a model
    with ``interaction_cst="no_interactions"`` it draws the column's own term instead, which
    is exact: what a value adds to the log odds, the prediction or its logarithm, less the
    mean of that over `X`.

    Parameters
    ----------
    estimator : fitted BiradialRBF, TAMLP or FSM estimator
    X : array-like or data frame of shape (n_rows, n_features)
    feature : str or int
        The name or position of a number, a category or a date. Of a category, the 20
        commonest levels are shown.
    part : {"hour", "weekday", "day", "month"}, optional
        The part of a date to change. By default the date moves along the calendar, while
        each row keeps its hour, weekday and day of the month.
    output : class label or int, optional
        The class, or the position among several outputs; by default the last.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "_network", "a BiradialRBF, TAMLP or FSM estimator")
    cells, sources = np.asarray(estimator._read(X), float), estimator._schema.sources
    is_additive = getattr(estimator, "interaction_cst", None) == "no_interactions"
    n_points = _EXACT_POINTS if is_additive else _N_POINTS
    name, field, moved, values, grid = _grid(estimator, cells, feature, n_points, part)
    settings = np.vstack([grid, np.full(len(moved), np.nan)])
    probes = cells[some_rows(len(cells), _N_ROWS)]
    predict = partial(_predict_raw if is_additive else _predict, estimator, output)
    if is_additive:
        # The other columns only add a constant, so any one row's will do.
        is_own = sources == sources[moved[0]]
        cells = np.where(is_own, cells, cells[0])
        n_rows = _N_ROWS // 4 if is_own.sum() > len(moved) else 1
        probes = cells[some_rows(len(cells), n_rows)]
    found, what = _predict_at(predict, probes, moved, settings)
    if is_additive:
        found -= _predict_at(predict, cells, [], np.empty((1, 0)))[0].mean()
        what = f"added to the {what}"
    means, ax = found.mean(axis=1), get_axes(ax)
    bands = np.quantile(found[:-1], [0.25, 0.75], 1) if len(probes) > 1 else None
    if is_category := _is_category(field):
        _draw_levels(ax, field, values, grid[:, 0], means[:-1], bands)
        ax.set(xlabel=what, ylabel=f"{name}, and its share of the rows")
    else:
        _draw_curve(ax, values, grid[:, 0], means[:-1], bands)
        ax.locator_params(axis="x", nbins=6)
        label_axis(ax.xaxis, name, field)
        ax.set_ylabel(what)
    if share := 1 - len(values) / len(cells):
        line = ax.axvline if is_category else ax.axhline
        line(means[-1], color="0.3", ls=":", label=f"missing ({share:.1%})")
    ax.legend(ncols=4, fontsize="small", **_ABOVE)
    return ax


def plot_pair(
    estimator: Any, X: Any, features: Any = None, *, output: Any = None, ax: Any = None
) -> Any:
    """Draw the mean prediction, in colours, as two columns are changed in every row.

    Parameters
    ----------
    estimator, X, output, ax : as for `plot_effect`
    features : pair of str or int, optional
        By default the first of the estimator's `strongest_pairs`.

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "_network", "a BiradialRBF, TAMLP or FSM estimator")
    if features is None:
        require(estimator, "strongest_pairs", "features, or a BiradialRBF or TAMLP")
        features = [j for pair in estimator.strongest_pairs(X, 1) for j in pair[:2]]
    if len(columns := find_columns(features, column_names(estimator))) != 2:
        raise ValueError(f"features must be two columns; got {features!r}.")
    cells = np.asarray(estimator._read(X), float)
    a, b = (_grid(estimator, cells, j, _PAIR_POINTS) for j in columns)
    settings = np.array([[*x, *y] for y in b.points for x in a.points])
    probes, moved = cells[some_rows(len(cells), _N_ROWS // 2)], a.fields + b.fields
    predict = partial(_predict, estimator, output)
    found, what = _predict_at(predict, probes, moved, settings)
    ax, places = get_axes(ax), []
    for axis, (name, field, _, _, points) in ((ax.xaxis, a), (ax.yaxis, b)):
        label_axis(axis, name, field)
        places.append(np.arange(len(points)) if _is_category(field) else points[:, 0])
        if _is_category(field):
            labels = [_short(field.levels[int(code)]) for code in points[:, 0]]
            axis.set_ticks(places[-1], labels, rotation=90 * (axis is ax.xaxis))
    means = found.mean(axis=1).reshape(len(b.points), -1)
    ax.figure.colorbar(ax.pcolormesh(*places, means, shading="nearest"), label=what)
    return ax


class _Grid(NamedTuple):
    """A column's `fields`, of which the first is drawn, its known values, and those to try."""

    name: str
    field: Any
    fields: list[int]
    values: Array
    points: Array


def _is_category(field: Any) -> bool:
    return getattr(field, "levels", None) is not None


def _grid(
    estimator: Any, cells: Array, feature: Any, n_points: int, part: str | None = None
) -> _Grid:
    names, fields = column_names(estimator), estimator._schema.fields
    (j,) = find_columns([feature], names)
    own = np.flatnonzero(estimator._schema.sources == j).tolist()
    wanted = [part] if part else [None, "elapsed", "month", "duration"]
    moved = [k for k in own if getattr(fields[k], "part", None) in wanted]
    if not moved or isinstance(field := fields[moved[0]], Ignored):
        read = ", ".join(dict.fromkeys(fields[k].describe() for k in own))
        raise ValueError(
            f"Column {names[j]!r} has no {part or 'values'} to draw. It is read as: {read}."
        )
    if not len(present := cells[~np.isnan(cells[:, moved[0]])][:, moved]):
        raise ValueError(f"Column {names[j]!r} has no value to draw.")
    x, name = present[:, 0], text(names[j]) + (f" ({part})" if part else "")
    chosen = _common_levels(x) if _is_category(field) else _spaced_values(x, n_points)
    return _Grid(name, field, moved, x, present[chosen])


def _common_levels(codes: Array) -> Array:
    """Return a row of each of the commonest levels, in the levels' order."""
    _, rows, counts = np.unique(codes, return_index=True, return_counts=True)
    return rows[np.sort(np.argsort(-counts, kind="stable")[:_MAX_LEVELS])]


def _spaced_values(values: Array, count: int) -> Array:
    """Return rows of rising values, spaced evenly both in rank and in value."""
    shares = np.linspace(_TRIMMED, 1 - _TRIMMED, count // 2)
    distinct, rows = np.unique(values, return_index=True)
    by_rank = np.quantile(values, shares, method="nearest")
    points = np.r_[by_rank, np.linspace(by_rank[0], by_rank[-1], len(shares))]
    is_few = len(rows) <= min(count, _N_POINTS // 4)
    return rows if is_few else rows[np.unique(distinct.searchsorted(points))]


def _predict(estimator: Any, output: Any, cells: Array) -> tuple[Array, str]:
    """Return one output's predictions or probabilities, and what they are."""
    if not is_classifier(estimator):
        scaled = estimator._linked(estimator._raw_block(cells))
        found = estimator._target_scale.restore(scaled).reshape(len(cells), -1)
        return found[:, find_output(estimator, output, found.shape[1])], "prediction"
    found = estimator._proba_block(cells)
    k = find_output(estimator, output, found.shape[1])
    return found[:, k], f"probability of {_short(estimator.classes_[k])}"


def _predict_raw(estimator: Any, output: Any, cells: Array) -> tuple[Array, str]:
    """Do `_predict` for the raw outputs, in the contributions' units but for a constant."""
    raw = estimator._raw_block(cells) * estimator._raw_units
    return _raw_output(estimator, raw, output)


def _predict_at(
    predict: Any, probes: Array, fields: list[int], settings: Array
) -> tuple[Array, str]:
    """Return predictions, of shape (n_settings, n_probes), and what they are."""
    found, places = [], np.arange(len(settings) * len(probes))
    for block in row_blocks(len(places), BLOCK_ROWS):
        own, rows = np.divmod(places[block], len(probes))
        cells = probes[rows]
        cells[:, fields] = settings[own]
        values, what = predict(cells)
        found.append(values)
    return np.concatenate(found).reshape(len(settings), -1), what


def _draw_curve(ax: Any, values: Array, grid: Array, means: Array, bands: Any) -> None:
    label = "exact" if bands is None else "mean"
    ax.plot(grid, means, color=color(0), marker="." * (len(grid) < 15), label=label)
    if bands is not None:
        ax.fill_between(grid, *bands, color=color(0), alpha=0.2, lw=0, label=_HALF)
    # Bins that hold now one whole number and now two would look like a comb.
    gap, span = np.diff(np.unique(values)).min(initial=np.inf), np.ptp(grid)
    gap = max(gap, 1e-6 * span) if span else 1.0
    width = gap * np.ceil((span + gap) / gap / _N_BINS)
    edges = np.arange(grid[0] - gap / 2, grid[-1] + width, width)
    counts = np.histogram(values, edges)[0]
    # The histogram takes the lowest eighth of the axes, whatever the predictions' scale.
    heights, place = counts / counts.max() / 8, ax.get_xaxis_transform()
    low, high = ax.get_ylim()
    ax.stairs(heights, edges, fill=True, color="0.8", transform=place, label="the data")
    ax.set_ylim(low - (high - low) / 7, high)


def _draw_levels(
    ax: Any, field: Any, codes: Array, shown: Array, means: Array, bands: Any
) -> None:
    ranks = np.argsort(-means, kind="stable").argsort()
    places = -np.arange(len(shown)) if field.ordered else -ranks
    label = "exact" if bands is None else "mean"
    ax.plot(means, places, "o", color=color(0), label=label)
    if bands is not None:
        ax.hlines(places, *bands, color=color(0), alpha=0.25, lw=7, label=_HALF)
    labels = [
        f"{_short(field.levels[int(code)])} ({np.mean(codes == code):.1%})"
        for code in shown
    ]
    ax.set_yticks(places, labels)
    ax.locator_params(axis="x", nbins=4)
    ax.set_ylim(0.5 - len(shown), 0.5)

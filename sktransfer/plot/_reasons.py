"""What a model makes of its columns: their importance, their effects, and a row's reasons."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._runtime.checks import check_count
from .._runtime.typing import Array
from .._tables.columns import Columns
from .._tables.fields import Ignored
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
# So that a wild cell does not squash the curve, this share is left out at either end.
_TRIMMED = 0.005
_MAX_LETTERS = 32
_N_BINS = 40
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
    table = table[position : position + 1]
    found = estimator.predict_contributions(table)[0]
    found = found.reshape(len(found), -1)
    if not is_classifier(estimator):
        k = find_output(estimator, output, found.shape[1])
        what = "log of the prediction" if estimator._log_link else "prediction"
    else:
        k = find_output(estimator, output, len(estimator.classes_))
        what = "log odds" if found.shape[1] == 1 else "logit"
        what += f" of {_short(estimator.classes_[k])}"
        found = found * [-1, 1] if found.shape[1] == 1 else found
    labels = [
        f"{_short(name)} = {_cell(Columns(table)[j])}"
        for j, name in enumerate(column_names(estimator))
    ]
    steps, labels = _largest(found[:-1, k], labels, max_columns)
    baseline, total = float(found[-1, k]), float(found[:, k].sum())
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

    This is the partial dependence. Its band holds the middle half of the rows.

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
    names, fields = column_names(estimator), estimator._schema.fields
    (j,) = find_columns([feature], names)
    moved = _moved_fields(fields, j, part, names[j])
    cells, field = np.asarray(estimator._read(X), float), fields[moved[0]]
    present = cells[~np.isnan(cells[:, moved[0]])][:, moved]
    if not len(present):
        raise ValueError(f"Column {names[j]!r} has no value to draw.")
    probes, values = cells[some_rows(len(cells), _N_ROWS)], present[:, 0]
    is_category = getattr(field, "levels", None) is not None
    chosen = _common_levels(values) if is_category else _spaced_values(values)
    settings = np.vstack([present[chosen], np.full(len(moved), np.nan)])
    predictions, what = _predict_at(estimator, probes, moved, settings, output)
    means, bands = predictions.mean(axis=1), np.quantile(predictions, [0.25, 0.75], 1)
    ax, name = get_axes(ax), text(names[j]) + (f" ({part})" if part else "")
    if is_category:
        _draw_levels(ax, field, values, values[chosen], means[:-1], bands[:, :-1])
        ax.set(xlabel=what, ylabel=f"{name}, and its share of the rows")
    else:
        _draw_curve(ax, values, values[chosen], means[:-1], bands[:, :-1])
        label_axis(ax.xaxis, name, field)
        ax.set_ylabel(what)
    if len(present) < len(cells):
        line, share = (
            ax.axvline if is_category else ax.axhline,
            len(present) / len(cells),
        )
        line(means[-1], color="0.3", ls=":", label=f"missing ({1 - share:.1%})")
    ax.legend(ncols=4, fontsize="small", **_ABOVE)
    return ax


def _moved_fields(fields: list[Any], j: int, part: str | None, name: str) -> list[int]:
    """Return the fields that change with a column. The first is the one on the axis."""
    parts = {
        k: getattr(field, "part", None)
        for k, field in enumerate(fields)
        if field.source == j
    }
    wanted = [part] if part else [None, "elapsed", "month", "duration"]
    moved = [k for k, own in parts.items() if own in wanted]
    if not moved or isinstance(fields[moved[0]], Ignored):
        read = ", ".join(dict.fromkeys(fields[k].describe() for k in parts))
        raise ValueError(
            f"Column {name!r} has no {part or 'values'} to draw. It is read as: {read}."
        )
    return moved


def _common_levels(codes: Array) -> Array:
    """Return a row of each of the commonest levels, in the levels' order."""
    _, rows, counts = np.unique(codes, return_index=True, return_counts=True)
    return rows[np.sort(np.argsort(-counts, kind="stable")[:_MAX_LEVELS])]


def _spaced_values(values: Array) -> Array:
    """Return rows of rising values, spaced evenly both in rank and in value."""
    shares = np.linspace(_TRIMMED, 1 - _TRIMMED, _N_POINTS // 2)
    distinct, rows = np.unique(values, return_index=True)
    by_rank = np.quantile(values, shares, method="nearest")
    points = np.r_[by_rank, np.linspace(by_rank[0], by_rank[-1], len(shares))]
    is_few = len(rows) <= len(shares) // 2
    return rows if is_few else rows[np.unique(distinct.searchsorted(points))]


def _predict_at(
    estimator: Any, probes: Array, fields: list[int], settings: Array, output: Any
) -> tuple[Array, str]:
    """Return predictions, of shape (n_settings, n_probes), and what they are."""
    found = []
    for setting in settings:
        probes[:, fields] = setting
        if is_classifier(estimator):
            found.append(estimator._proba_block(probes))
        else:
            scaled = estimator._linked(estimator._raw_block(probes))
            found.append(estimator._target_scale.restore(scaled))
    predictions = np.reshape(found, (len(settings), len(probes), -1))
    k, what = find_output(estimator, output, predictions.shape[2]), "prediction"
    if is_classifier(estimator):
        what = f"probability of {_short(estimator.classes_[k])}"
    return predictions[:, :, k], what


def _draw_curve(
    ax: Any, values: Array, grid: Array, means: Array, bands: Array
) -> None:
    ax.plot(grid, means, color=color(0), marker="." * (len(grid) < 15), label="mean")
    ax.fill_between(
        grid, *bands, color=color(0), alpha=0.2, lw=0, label="half the rows"
    )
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
    ax: Any, field: Any, codes: Array, shown: Array, means: Array, bands: Array
) -> None:
    order = (
        np.arange(len(shown)) if field.ordered else np.argsort(-means, kind="stable")
    )
    places = -order.argsort()
    ax.plot(means, places, "o", color=color(0), label="mean")
    ax.hlines(places, *bands, color=color(0), alpha=0.25, lw=7, label="half the rows")
    labels = [
        f"{_short(field.levels[int(code)])} ({np.mean(codes == code):.1%})"
        for code in shown
    ]
    ax.set_yticks(places, labels)
    ax.locator_params(axis="x", nbins=4)
    ax.set_ylim(0.5 - len(shown), 0.5)

"""A rule set as intervals per feature, and as boxes over two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.columns import as_table
from .._tables.schema import as_numbers
from ..rules import Interval, Rule, RuleSet
from ..rules._ruleset import named_columns
from ._axes import color, find_columns, get_axes, padded_range, scatter_classes, text

# The share of a feature's width that its range fills.
_FILL = 0.86
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}


def _rule_set(rules: Any) -> RuleSet:
    found = getattr(rules, "rules_", rules)
    if not isinstance(found, RuleSet):
        raise TypeError(
            f"rules must be a RuleSet or a fitted RuleClassifier; got {type(rules).__name__}."
        )
    return found


def _numbers(rules: RuleSet, X: Any, names: list[str]) -> dict[str, Array]:
    columns = named_columns(rules._content, as_table(X), names)
    return {name: as_numbers(column, parsed=True) for name, column in columns.items()}


def _ends(condition: Interval, limits: tuple[float, float]) -> Array:
    low = limits[0] if condition.low is None else condition.low
    return np.clip(
        [low, limits[1] if condition.high is None else condition.high], *limits
    )


def _color(rules: RuleSet, rule: Rule) -> str:
    return color(rules.classes.tolist().index(rule.label))


def plot_rules(rules: Any, X: Any, *, ax: Any = None) -> Any:
    """Draw each rule as a row, with a bar for the part of each feature's range that passes.

    Parameters
    ----------
    rules : RuleSet or fitted RuleClassifier
    X : array-like or data frame of shape (n_rows, n_features)
        Gives the features' ranges.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    rules = _rule_set(rules)
    conditions = [condition for rule in rules for condition in rule.conditions]
    names = list(dict.fromkeys(condition.feature for condition in conditions))
    numeric = [c.feature for c in conditions if isinstance(c, Interval)]
    values = _numbers(rules, X, numeric)
    ax = get_axes(ax)
    for row, rule in enumerate(rules):
        for condition in rule.conditions:
            name, shares = condition.feature, np.array([0.0, 1.0])
            if isinstance(condition, Interval):
                low, high = limits = padded_range(values[name], name)
                shares = (_ends(condition, limits) - low) / (high - low)
            middle = names.index(name)
            ax.barh(row, _FILL, 0.22, middle - _FILL / 2, color="0.9")
            left = middle + _FILL * (shares[0] - 0.5)
            ax.barh(row, _FILL * np.ptp(shares), 0.22, left, color=_color(rules, rule))
            caption = text(condition.describe("x"))
            ax.text(middle, row - 0.15, caption, ha="center", va="bottom", size="small")
    spans = {
        n: f"\n{np.nanmin(v):.4g} to {np.nanmax(v):.4g}" for n, v in values.items()
    }
    labels = [text(name) + spans.get(name, "") for name in names]
    is_crowded = sum(map(len, names)) > 9 * ax.bbox.width / ax.figure.dpi
    slant = (
        {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    )
    ax.set_xticks(range(len(names)), labels, **slant)
    outcomes = [
        f"{k if rule.conditions else 'otherwise'}: {text(rule.label)}\n{rule.support:.0f} rows"
        + (f", {rule.precision:.0%} right" if rule.support else "")
        for k, rule in enumerate([*rules, rules.default])
    ]
    ax.set_yticks(range(len(outcomes)), outcomes)
    ax.set(xlim=(-0.5, max(len(names), 1) - 0.5), ylim=(len(rules) + 0.4, -0.6))
    ax.set_title("The first rule that holds decides")
    return ax


def plot_rule_boxes(
    rules: Any,
    X: Any,
    y: Any = None,
    *,
    features: Sequence[str | int] | None = None,
    ax: Any = None,
) -> Any:
    """Draw the rules as numbered boxes over the rows, in their classes' colours.

    Earlier rules lie on top. A dashed box has further conditions, on other columns.
    A rule that tests neither feature is left out.

    Parameters
    ----------
    rules : RuleSet or fitted RuleClassifier
    X : array-like or data frame of shape (n_rows, n_features)
    y : array-like of shape (n_rows,), optional
        Colours the rows; by default the rules' predictions do.
    features : two names or positions, optional
        Numeric columns; by default those whose rules decide the most rows.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    rules = _rule_set(rules)
    chosen = _busiest(rules) if features is None else features
    names = [rules.feature_names[j] for j in find_columns(chosen, rules.feature_names)]
    if len(names) != 2:
        raise ValueError(f"features must name two numeric columns; got {chosen!r}.")
    values = _numbers(rules, X, names)
    limits = [padded_range(values[name], name) for name in names]
    ax = get_axes(ax)
    _draw_boxes(ax, rules, names, limits)
    points = np.column_stack([values[name] for name in names])
    scatter_classes(ax, points, rules.predict(X) if y is None else y, rules.classes)
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=text(names[0]), ylabel=text(names[1]))
    ax.set_title(
        f"The first rule that holds decides; otherwise {text(rules.default.label)}"
    )
    return ax


def _draw_boxes(
    ax: Any, rules: RuleSet, names: list[str], limits: list[tuple[float, float]]
) -> None:
    """Draw each box under the earlier ones, and label it at a corner that still shows."""
    grid = np.meshgrid(*(np.linspace(*ends, 40)[1:-1] for ends in limits))
    steps, free = np.indices(grid[0].shape), np.ones(grid[0].shape, bool)
    for k, rule in enumerate(rules):
        own = {c.feature: c for c in rule.conditions if isinstance(c, Interval)}
        n_shown = len(own.keys() & set(names))
        if not n_shown:
            continue
        tests = [own.get(name, Interval(name)) for name in names]
        across, up = map(_ends, tests, limits)
        is_whole, shade = n_shown == len(rule.conditions), _color(rules, rule)
        corners, depth = (across[[0, 1, 1, 0]], up[[0, 0, 1, 1]]), 0.5 - k / 1000
        if is_whole:
            ax.fill(*corners, color=ax.get_facecolor(), zorder=depth)
            ax.fill(*corners, facecolor=(shade, 0.15), edgecolor=shade, zorder=depth)
        else:
            ax.fill(*corners, fill=False, edgecolor=shade, linestyle="--")
        shows = free & tests[0].holds(grid[0]) & tests[1].holds(grid[1])
        if shows.any():
            corner = np.where(shows, 100 * steps[0] - steps[1], -np.inf).argmax()
            place = (float(axis.flat[corner]) for axis in grid)
            label = f"{k}: {text(rule.label)}"
            ax.text(*place, label, va="top", color=shade, weight="bold", bbox=_BACKING)
            # The next label goes lower, or outside a box that hides what is under it.
            free &= ~shows if is_whole else abs(steps[0] - steps[0].flat[corner]) > 2


def _busiest(rules: RuleSet) -> list[str]:
    """Return the two columns, not known to be categories, whose rules decide most rows."""
    supports = dict.fromkeys(rules.feature_names, 0.0)
    for rule in rules:
        for condition in rule.conditions:
            is_numeric = isinstance(condition, Interval)
            supports[condition.feature] += rule.support if is_numeric else -np.inf
    ranked = sorted(supports, key=lambda name: -supports[name])
    chosen = [name for name in ranked if supports[name] >= 0][:2]
    return sorted(chosen, key=rules.feature_names.index)

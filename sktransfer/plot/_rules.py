"""A rule set as a table with bars, as boxes over two columns, and as a curve of its sizes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.columns import as_table
from ..rules import Interval, Levels, Rule, RuleSet
from ..rules._conditions import Condition, show
from ..rules._report import shows_risk
from ..rules._ruleset import named_columns
from ._axes import (
    color,
    find_columns,
    get_axes,
    padded_range,
    scatter_rows,
    text,
)

# A condition's text is cut to this many characters, and its name to this many.
_CONDITION_WIDTH, _NAME_WIDTH = 64, 30
# The inches of a line of text in a new figure, and of its title and axis.
_LINE_HEIGHT, _MARGIN = 0.2, 1.2
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}


def _rule_set(rules: Any) -> RuleSet:
    found = getattr(rules, "rules_", rules)
    if not isinstance(found, RuleSet):
        raise TypeError(
            "rules must be a RuleSet, or a fitted RuleClassifier or RuleRegressor; got "
            f"{type(rules).__name__}."
        )
    return found


def _cut(name: str, width: int) -> str:
    return name if len(name) <= width else name[: width - 1] + "\u2026"


def _caption(condition: Condition) -> str:
    """Return a condition on one short line, with as many of its levels as fit."""
    name = _cut(show(condition.feature), _NAME_WIDTH)
    caption = condition.describe(name)
    for most in (8, 5, 3, 2, 1):
        if isinstance(condition, Levels) and len(caption) > _CONDITION_WIDTH:
            caption = condition.describe(name, most)
    if isinstance(condition, Levels) and len(caption) > _CONDITION_WIDTH:
        count = len(condition.levels)
        if count > 1:
            caption = f"{name} {'not ' * condition.missing}in a set of {count} levels"
    return text(_cut(caption, _CONDITION_WIDTH))


def _effect(rules: RuleSet, rule: Rule) -> float:
    """Return the one number that a plot shows of a rule."""
    if rules.form == "list" and len(rules.classes):
        return float(np.nan_to_num(rule.rate))
    return float(np.max(rule.value) if len(rules.classes) else np.ravel(rule.value)[0])


def _color(rules: RuleSet, rule: Rule) -> str:
    """Return the colour of a rule's class, or else one for the sign of its effect."""
    classes = rules._content.classes
    if shows_risk(rules._content) and len(classes) == 2:
        return color(classes.index(rule.rated if rule.lift > 1 else rule.label))
    if rules.form == "list" and classes:
        return color(classes.index(rule.label))
    if len(classes) > 2:
        return color(classes.index(rule.rated))
    level = rules._counts.overall[0] if rules.form == "list" else 0
    is_up = _effect(rules, rule) > level
    return color(int(is_up == classes.index(rule.rated)) if classes else int(is_up))


def _outcome(rules: RuleSet, rule: Rule) -> str:
    if rules.form == "sum" and len(rules.classes) > 2:
        return (
            f"{_effect(rules, rule):+g} for {text(_cut(show(rule.rated), _NAME_WIDTH))}"
        )
    return text(_cut(rule._outcome, _NAME_WIDTH))


def plot_rules(rules: Any, X: Any = None, *, ax: Any = None) -> Any:
    """Draw each rule as its conditions, beside a bar for its rate, value or points.

    Long names and long lists of levels are cut short; `print` shows them whole.

    Parameters
    ----------
    rules : RuleSet, or fitted RuleClassifier or RuleRegressor
    X : array-like or data frame of shape (n_rows, n_features), optional
        If given, each rule also shows the share of these rows that it takes.
    ax : matplotlib Axes, optional
        By default a new figure gets the height that the rules need.

    Returns
    -------
    matplotlib Axes
    """
    rules = _rule_set(rules)
    is_list, has_classes = rules.form == "list", len(rules.classes) > 0
    shown = [*rules, rules.default] if is_list else list(rules)
    heights = np.array([max(len(rule.conditions), 2) + 0.6 for rule in shown])
    places, is_new, ax = heights.cumsum() - heights / 2, ax is None, get_axes(ax)
    if is_new:
        ax.figure.set_size_inches(11, _MARGIN + _LINE_HEIGHT * max(heights.sum(), 4))
    effects = [_effect(rules, rule) for rule in shown]
    ax.barh(places, effects, 1.2, color=[_color(rules, rule) for rule in shown])
    if is_list and has_classes:
        ends = np.transpose([rule.interval for rule in shown])
        ax.hlines(places, *np.nan_to_num(ends), "0.2", lw=1)
    ax.hlines(
        heights.cumsum()[:-1], 0, 1, "0.85", lw=0.6, transform=ax.get_yaxis_transform()
    )
    premises = [
        f"{k}: " + "\nand ".join(map(_caption, rule.conditions))
        if rule.conditions
        else rule._start
        for k, rule in enumerate(shown)
    ]
    ax.set_yticks(places, premises, size="small")
    notes = [
        f"{_outcome(rules, rule)}\n{', '.join(filter(None, rule._figures[::2]))}"
        for rule in shown
    ]
    if X is not None:
        taken = (
            rules.apply(X)[:, None] == range(len(shown)) if is_list else rules.holds(X)
        )
        notes = [
            n.replace("\n", f" ({share:.1%} of X)\n")
            for n, share in zip(notes, taken.mean(axis=0), strict=True)
        ]
    right = ax.secondary_yaxis("right")
    right.set_yticks(places, notes, size="small")
    for side in (ax, right):
        side.tick_params(axis="y", length=0)

    label = f"points, added to {_outcome(rules, rules.default)}"
    label = "prediction" if is_list else label
    if is_list and has_classes:
        is_binary = len(rules.classes) == 2
        rated = text(rules.default.rated) if is_binary else "the rule's class"
        label = f"observed rate of {rated}, with its 95% CI"
        ax.xaxis.set_major_formatter("{x:.0%}")
    if not is_list or len(rules.classes) <= 2:
        overall = rules._counts.overall[rules._counts.rare_class if has_classes else 0]
        ax.axvline(overall * is_list, color="0.3", lw=0.8, ls="--" if is_list else "-")
        label += " (dashed: all rows)" * is_list
    ax.set(ylim=(max(heights.sum(), 1), 0), xlabel=label)
    ax.set_title(_title(rules._principle if len(rules) else "No rule was found"))
    return ax


def _title(sentence: str) -> str:
    return "\n".join(map(text, textwrap.wrap(sentence, 55, max_lines=2)))


def plot_rule_sizes(rules: Any, *, ax: Any = None) -> Any:
    """Draw the loss against the number of conditions, on training and on held-out rows.

    The curves come from the quick searches that chose the size. The final rules, whose
    size is marked, are from a longer search on all the rows.

    Parameters
    ----------
    rules : RuleSet, or fitted RuleClassifier or RuleRegressor
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    rules = _rule_set(rules)
    if not len(curve := rules.size_curve):
        raise ValueError(
            "These rules have no size_curve: their table was too small to hold rows out, "
            "or they are from release 0.1."
        )
    ax = get_axes(ax)
    for losses, name in zip(curve.T, ("training rows", "held-out rows"), strict=True):
        ax.plot(losses, marker="." * (len(curve) < 50), label=name)
    ax.axvline(rules.n_conditions, color="0.3", lw=0.8, ls="--", label="these rules")
    ax.xaxis.get_major_locator().set_params(integer=True)
    loss = rules._content.loss.replace("_", " ")
    ax.set(xlabel="conditions", ylabel=f"loss ({loss}), relative to no rules")
    ax.legend()
    return ax


def _ends(condition: Interval, limits: tuple[float, float]) -> Array:
    low = limits[0] if condition.low is None else condition.low
    return np.clip(
        [low, limits[1] if condition.high is None else condition.high], *limits
    )


def _limits(rules: RuleSet, name: str, values: Array) -> tuple[float, float]:
    """Return a column's range, without a far tail in which no rule has an edge."""
    low, high = padded_range(values, name)
    tests = [c for rule in rules for c in rule.conditions if c.feature == name]
    if any(getattr(test, "is_flag", False) for test in tests):
        return -0.5, 1.5
    edges = [getattr(test, end, None) for test in tests for end in ("low", "high")]
    bulk = np.array([*np.nanquantile(values, [0.01, 0.99]), *filter(None, edges)])
    reach = np.ptp(bulk) / 4 or np.inf
    return max(low, bulk.min() - reach), min(high, bulk.max() + reach)


def plot_rule_boxes(
    rules: Any,
    X: Any,
    y: Any = None,
    *,
    features: Sequence[str | int] | None = None,
    ax: Any = None,
) -> Any:
    """Draw the rules as numbered boxes over the rows.

    In a list, earlier rules lie on top. A dashed box has further conditions, on other
    columns. A rule that tests neither feature is left out.

    Parameters
    ----------
    rules : RuleSet, or fitted RuleClassifier or RuleRegressor
    X : array-like or data frame of shape (n_rows, n_features)
    y : array-like of shape (n_rows,), optional
        Colours the rows; by default the rules' predictions do.
    features : one or two names or positions, optional
        Numeric columns; by default those whose rules take the most rows. With one, the
        rows are spread at random along the other axis.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    rules = _rule_set(rules)
    chosen = _busiest(rules) if features is None else features
    names = [rules.feature_names[j] for j in find_columns(chosen, rules.feature_names)]
    columns = named_columns(rules._content, as_table(X), names)
    tests = {
        c.feature: c
        for rule in rules
        for c in rule.conditions
        if isinstance(c, Interval)
    }
    values = [tests.get(name, Interval(name))._read(columns[name]) for name in names]
    limits = [_limits(rules, *pair) for pair in zip(names, values, strict=True)]
    ax = get_axes(ax)
    labels = [text(_cut(name, 2 * _NAME_WIDTH)) for name in names]
    if len(names) == 1:
        values.append(np.random.default_rng(0).uniform(0, 0.75, len(values[0])))
        names, limits, labels = [*names, "\0"], [*limits, (0, 1)], [*labels, ""]
        ax.set_yticks([])
    _draw_boxes(ax, rules, names, limits)
    points, rng = np.column_stack(values), np.random.default_rng(1)
    for j, axis in enumerate((ax.xaxis, ax.yaxis)):
        if getattr(tests.get(names[j]), "is_flag", False):
            points[:, j] += rng.uniform(-0.3, 0.3, len(points))
            axis.set_ticks([0, 1], ["no", "yes"])
    scatter_rows(ax, points, rules.predict(X) if y is None else y, rules.classes)
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=labels[0], ylabel=labels[1])
    otherwise = f"The first rule that holds decides; otherwise {rules.default._outcome}"
    ax.set_title(_title(otherwise if rules.form == "list" else rules._principle))
    return ax


def _draw_boxes(
    ax: Any, rules: RuleSet, names: list[str], limits: list[tuple[float, float]]
) -> None:
    """Draw each box under the earlier ones, and label it at a corner that still shows."""
    grid = np.meshgrid(*(np.linspace(*ends, 40)[1:-1] for ends in limits))
    steps = np.indices(grid[0].shape)
    visible, free = np.ones((2, *grid[0].shape), bool)
    for k, rule in enumerate(rules):
        own = {c.feature: c for c in rule.conditions if isinstance(c, Interval)}
        n_shown = len(own.keys() & set(names))
        if not n_shown:
            continue
        tests = [own.get(name, Interval(name)) for name in names]
        across, up = map(_ends, tests, limits)
        is_whole, shade = n_shown == len(rule.conditions), _color(rules, rule)
        corners, depth = (across[[0, 1, 1, 0]], up[[0, 0, 1, 1]]), 0.5 - k / 1000
        hides = is_whole and rules.form == "list"
        if hides:
            ax.fill(*corners, color=ax.get_facecolor(), zorder=depth)
        if is_whole:
            ax.fill(*corners, facecolor=(shade, 0.15), edgecolor=shade, zorder=depth)
        else:
            ax.fill(*corners, fill=False, edgecolor=shade, linestyle="--")
        shows = visible & tests[0].holds(grid[0]) & tests[1].holds(grid[1])
        if (shows & free).any():
            corner = np.where(shows & free, 100 * steps[0] - steps[1], -np.inf).argmax()
            place = [float(axis.flat[corner]) for axis in grid]
            align = "right" if steps[1].flat[corner] > 30 else "left"
            style = {
                "color": shade,
                "weight": "bold",
                "size": "small",
                "bbox": _BACKING,
            }
            ax.text(
                *place, f"{k}: {_outcome(rules, rule)}", va="top", ha=align, **style
            )
            apart = abs(steps - steps.reshape(2, -1)[:, corner, None, None])
            free &= (apart[0] > 2) | (apart[1] > 12)
        visible &= ~(shows & hides)


def _busiest(rules: RuleSet) -> list[str]:
    """Return the one or two numeric columns whose rules take the most rows, flags last."""
    supports: dict[str, float] = {}
    for rule in rules:
        for test in rule.conditions:
            if isinstance(test, Interval):
                supports[test.feature] = supports.get(
                    test.feature, 0
                ) + rule.support * (1e-6 if test.is_flag else 1)
    if not supports:
        raise ValueError(
            "No rule tests a numeric column. Use plot_rules, or name features."
        )
    chosen = sorted(supports, key=lambda name: -supports[name])[:2]
    return sorted(chosen, key=rules.feature_names.index)

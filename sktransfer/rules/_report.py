"""One rule with its statistics, and a rule set as text and as a table."""

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._training.losses import LOG_LINK_LOSSES
from ._conditions import Condition, show
from ._format import Content
from ._tallies import Counts

MISSING_NOTE = "A missing value fails a condition that does not name it."


@dataclass(frozen=True)
class Rule:
    """One rule of a `RuleSet`, with figures on its training rows.

    In a list those are the rows that it decides, and in a sum all for which it holds.

    Attributes
    ----------
    conditions : tuple of Interval, Levels, Period or HasWord
        All must hold. The default has none.
    label : the class that it predicts
        None in a sum, and for a regressor.
    value : float or tuple of float
        In a list the prediction, or each class's probability. In a sum the points: with
        two classes those of `rated`, and with more classes or outputs some for each.
    rows : int or None
        None for a set from release 0.1, which kept only weights.
    support : float
        The rows' total weight.
    rated : the class that `rate` is of
        Of two classes the rarer one; of more, the one that the rule favours.
    rate : float or tuple of float
        That class's share of the weight, or the target's weighted mean.
    interval : (low, high)
        The rate's 95% confidence interval: Wilson's, or Student's for a mean. It takes the
        rule as given, so a rule that was chosen on these rows is less sure than that.
    lift : float or tuple of float
        The rate over that of all the rows. NaN for a target that can be negative.
    precision : float
        The share of the weight that has the rule's label. NaN without a label.
    """

    conditions: tuple[Condition, ...]
    label: Any
    value: Any
    rows: int | None
    support: float
    rated: Any
    rate: Any
    interval: tuple[Any, Any]
    lift: Any
    precision: float
    _start: str = field(repr=False)
    _outcome: str = field(repr=False)
    _is_weighted: bool = field(repr=False)

    @property
    def premise(self) -> str:
        """The conditions, as text."""
        return " and ".join(map(str, self.conditions))

    @property
    def _figures(self) -> tuple[str, str, str]:
        """The rows, the rate and the lift as text, or empty where there is none."""
        plural = "s" * (self.rows != 1)
        rows = "" if self.rows is None else f"{self.rows:,} row{plural}"
        if self._is_weighted:
            rows += f"{' of ' * bool(rows)}weight {self.support:,.6g}"
        if not self.support:
            return rows, "", ""
        what, spec = "mean", ".4g"
        if self.rated is not None:
            what, spec = f"rate of {show(self.rated)}", ".1%"
        rate = f"{'weighted ' * self._is_weighted}{what} {_numbers(self.rate, spec)}"
        if not np.isnan(self.interval).any():
            low, high = (_numbers(end, spec) for end in self.interval)
            rate += f" (95% CI {low} to {high})"
        has_lift = not np.isnan(self.lift).any()
        return rows, rate, f"lift {_numbers(self.lift, '.2f')}" * has_lift

    def __str__(self) -> str:
        start = f"if {self.premise} then" if self.conditions else self._start
        return f"{start} {self._outcome}  [{', '.join(filter(None, self._figures))}]"


def _numbers(values: Any, spec: str) -> str:
    """Return a number, or several in brackets. Without a `spec` all digits are shown."""
    texts = [
        format(v, spec) if "." in spec else spec * (v >= 0) + show(v)
        for v in np.ravel(values).tolist()
    ]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def _plain(values: Any) -> Any:
    return float(values[0]) if len(values) == 1 else tuple(map(float, values))


def shows_risk(content: Content) -> bool:
    """Tell whether a list gives every row the same label, so that only the risks differ."""
    return len(set(content.labels)) == 1 and len(content.classes) > 1


def describe_rules(content: Content, counts: Counts) -> list[Rule]:
    """Return each rule, and last the default."""
    classes, is_sum = content.classes, content.form == "sum"
    is_weighted = bool((counts.rows != counts.weights).any())
    all_rates, all_intervals = counts.rates, counts.intervals(bool(classes))
    with np.errstate(all="ignore"):
        all_lifts = all_rates / counts.overall
    rules = []
    for k, conditions in enumerate([*content.premises, ()]):
        values, shown = np.array(content.values[k]), np.arange(len(counts.overall))
        label = rated = None
        if len(classes) == 2:
            shown = shown[[counts.rare_class]]
            values = values[shown] - values[1 - shown] if is_sum else values
        elif classes:
            lifts = np.nan_to_num(all_lifts[k])
            favoured = int((lifts if shows_risk(content) else values).argmax())
            has_labels = len(set(content.labels)) > 1
            shown = shown[[content.labels[k] if has_labels else favoured]]
        precision, outcome = np.nan, _numbers(values, "+" * is_sum)
        lifts = all_lifts[k, shown]
        if classes:
            rated = classes[shown[0]]
        else:
            lifts = np.where(content.never_negative, lifts, np.nan)
        if content.labels:
            label = classes[content.labels[k]]
            precision = all_rates[k, content.labels[k]]
            risk = f"{values[shown[0]]:.1%} risk of {show(rated)}"
            outcome = risk if shows_risk(content) else show(label)
        rows = None if np.isnan(counts.rows).any() else int(counts.rows[k])
        low, high = map(_plain, all_intervals[:, k, shown])
        rate = _plain(all_rates[k, shown]), (low, high), _plain(lifts), float(precision)
        start = " and ".join(map(str, conditions))
        start = start or ("always" if is_sum or not k else "otherwise")
        figures = label, _plain(values), rows, float(counts.weights[k]), rated, *rate
        rules.append(Rule(conditions, *figures, start, outcome, is_weighted))
    return rules


def how_it_decides(content: Content, default: Rule) -> str:
    """Return a sentence on how the rules combine."""
    classes = content.classes
    if shows_risk(content):
        label = show(default.label)
        return f"The first rule that holds gives the risk; the label is always {label}"
    if content.form == "list":
        return "The first rule that holds decides"
    if len(classes) == 2:
        total = f"the log odds of {show(default.rated)}"
    elif classes:
        total = f"the logits of ({', '.join(map(show, classes))})"
    elif content.loss in LOG_LINK_LOSSES:
        total = "the logarithm of the prediction"
    else:
        total = "the prediction"
        total += ", which is kept from going below 0" * any(content.never_negative)
    return f"Each rule that holds adds its points to {total}"


def as_html(rules: list[Rule], footer: str) -> str:
    """Return the rules as a table, in which the user's text stays text."""

    def escaped(text: str) -> str:
        # Notebooks would typeset what stands between two dollar signs.
        return html.escape(text).replace("$", "<span>$</span>")

    def row(tag: str, *cells: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escaped(c)}</{tag}>" for c in cells) + "</tr>"

    rows = [row("th", "rule", "if", "then", "rows", "rate", "lift")]
    for k, rule in enumerate(rules):
        count, rate, lift = rule._figures
        lift = lift.removeprefix("lift ")
        rows.append(row("td", str(k), rule._start, rule._outcome, count, rate, lift))
    table = f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
    return f"{table}<p>{escaped(footer)}</p>"

"""An ordered list of rules and a default."""

import html
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.typing import Array
from .._tables.columns import Column, as_table, is_missing, read_column
from ._conditions import Condition, show, sql_literal
from ._format import Content, from_document, to_document

_MISSING_NOTE = (
    "The first rule that holds decides. "
    "A missing value fails a condition that does not name it."
)


@dataclass(frozen=True)
class Rule:
    """One rule of a `RuleSet`.

    Attributes
    ----------
    conditions : tuple of Interval or Levels
        All must hold. The default has none.
    label : the class that it predicts
    support : float
        The number, or weight, of the training rows that it decides.
    precision : float
        The share of those that have its label; NaN if there are none.
    """

    conditions: tuple[Condition, ...]
    label: Any
    support: float
    precision: float

    @property
    def premise(self) -> str:
        """The conditions, as text."""
        return " and ".join(map(str, self.conditions))

    def __str__(self) -> str:
        start = f"if {self.premise} then" if self.conditions else "otherwise"
        precision = f", precision {self.precision:.1%}" if self.support else ""
        return f"{start} {show(self.label)}  [support {self.support:.10g}{precision}]"


class RuleSet:
    """Ordered rules, of which the first that holds decides, and a default.

    Get one from :func:`extract_rules`, `RuleClassifier.rules_` or `from_json`. It is
    a sequence of :class:`Rule`, without the default. It reads a frame by the names of
    the columns that it tests, and an array by their positions.
    """

    def __init__(self, content: Content) -> None:
        self._content = content

    @cached_property
    def classes(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self._content.classes)

    @property
    def feature_names(self) -> list[str]:
        """The columns of the table that the rules were extracted from."""
        return list(self._content.feature_names)

    @cached_property
    def _counts(self) -> Array:
        """Training weight by deciding rule, true class and whether the network agrees."""
        content = self._content
        counts = np.zeros((len(content.labels), len(content.classes), 2))
        for hits, true, network, weight in content.tallies:
            rule = (hits + "1").index("1")
            counts[rule, true, int(network == content.labels[rule])] += weight
        return counts

    @cached_property
    def _rules(self) -> list[Rule]:
        content, rules = self._content, []
        for conditions, label, counts in zip(
            [*content.premises, ()],
            content.labels,
            self._counts.sum(axis=2),
            strict=True,
        ):
            support = float(counts.sum())
            precision = float(counts[label]) / support if support else np.nan
            rules.append(Rule(conditions, content.classes[label], support, precision))
        return rules

    @property
    def default(self) -> Rule:
        """What happens to a row for which no rule holds."""
        return self._rules[-1]

    @property
    def n_conditions(self) -> int:
        """The number of conditions in all the rules. An interval counts once."""
        return sum(map(len, self._content.premises))

    @property
    def agreement(self) -> float:
        """The share of the training rows on which the network predicts the same."""
        return float(self._counts[:, :, 1].sum() / self._counts.sum())

    def __len__(self) -> int:
        return len(self._content.premises)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules[:-1])

    def __getitem__(self, index: int | slice) -> Any:
        """Return a rule, or for a slice a set of those rules and the same default."""
        if isinstance(index, slice):
            return self._keep(range(len(self))[index])
        return self._rules[self._position(index)]

    def _position(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(
                f"There is no rule {index} among {len(self)}; see `default`."
            )
        return index % len(self)

    def _keep(self, kept: Sequence[int]) -> "RuleSet":
        content = self._content
        return RuleSet(
            replace(
                content,
                premises=[content.premises[k] for k in kept],
                labels=[content.labels[k] for k in (*kept, -1)],
                tallies=[
                    ("".join(t[0][k] for k in kept), *t[1:]) for t in content.tallies
                ],
            )
        )

    def drop(self, index: int) -> "RuleSet":
        """Return a copy without one rule, with supports and precisions brought up to date."""
        dropped = self._position(index)
        return self._keep([k for k in range(len(self)) if k != dropped])

    def apply(self, X: Any) -> Array:
        """Return the index of each row's deciding rule. The default's is ``len(self)``."""
        return find_hits(self._content, as_table(X)).argmax(axis=0)

    def predict(self, X: Any) -> Array:
        """Return each row's label."""
        return self.classes[self._content.labels][self.apply(X)]

    def predict_proba(self, X: Any) -> Array:
        """Return the smoothed class shares among the deciding rule's training rows."""
        content = self._content
        # One more row, half of the rule's label and half of any, keeps shares off 0.
        prior = np.eye(len(content.classes))[content.labels] + 1 / len(content.classes)
        counts = self._counts.sum(axis=2) * content.class_weights
        counts = counts + prior * content.row_weight / 2
        return (counts / counts.sum(axis=1, keepdims=True))[self.apply(X)]

    def explain(self, row: Any) -> str:
        """Say why a row gets its label.

        Parameters
        ----------
        row : dict, pandas Series, sequence of values, or table of one row

        Returns
        -------
        str
            A line for each earlier rule's first failed condition, then the deciding rule.
        """
        names = self._content.feature_names
        if isinstance(row, Mapping) or (hasattr(row, "keys") and np.ndim(row) == 1):
            cells = {str(name): row[name] for name in row.keys()}  # noqa: SIM118
            if not self._content.has_names and not cells.keys() & set(names):
                cells = dict(zip(names, cells.values(), strict=False))
            _require_columns(_tested(self._content), list(cells))
            row = [cells.get(name) for name in names]
        table = as_table([list(row)] if np.ndim(row) == 1 else row)
        if len(table) != 1:
            raise ValueError(f"explain takes one row, not {len(table)}.")
        columns = named_columns(self._content, table, _tested(self._content))

        def value(condition: Condition) -> str:
            cell = columns[condition.feature].values.tolist()[0]
            shown = "missing" if is_missing(cell) else show(cell)
            return f"{show(condition.feature)} is {shown}"

        lines = []
        for k, rule in enumerate(self._rules):
            failed = [
                c for c in rule.conditions if not c._passes(columns[c.feature])[0]
            ]
            if not failed:
                break
            lines.append(f"Rule {k} needs {failed[0]}, but {value(failed[0])}.")
        values = ", ".join(map(value, rule.conditions))
        start = f"Rule {k} decides, as {values}" if values else "The default decides"
        return "\n".join([*lines, f"{start}: {rule}"])

    def _footer(self) -> str:
        return (
            f"{self.n_conditions} conditions; {self.agreement:.1%} agreement with the "
            f"network on the training rows.\n{_MISSING_NOTE}"
        )

    def __str__(self) -> str:
        lines = [f"{k}: {rule}" for k, rule in enumerate(self._rules)]
        return "\n".join([*lines, self._footer()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: str) -> str:
            # Notebooks would typeset what stands between two dollar signs.
            texts = (html.escape(c).replace("$", "<span>$</span>") for c in cells)
            return (
                "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"
            )

        rows = [row("th", "rule", "if", "then", "support", "precision")]
        for k, rule in enumerate(self._rules):
            precision = f"{rule.precision:.1%}" if rule.support else ""
            cells = (
                rule.premise or "otherwise",
                show(rule.label),
                f"{rule.support:.10g}",
            )
            rows.append(row("td", str(k), *cells, precision))
        table = f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
        return f"{table}<p>{self._footer()}</p>"

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each rule and for the default."""
        import pandas as pd

        rows = [
            (r.premise or "otherwise", r.label, r.support, r.precision)
            for r in self._rules
        ]
        return pd.DataFrame(
            rows, columns=["conditions", "label", "support", "precision"]
        )

    def to_sql(self) -> str:
        """Return one CASE expression in standard SQL that gives each row's label.

        A missing value is NULL. MySQL needs the modes ANSI_QUOTES and
        NO_BACKSLASH_ESCAPES to read standard quoting.
        """
        cases = [
            f"WHEN {' AND '.join(c._sql() for c in rule.conditions)} "
            f"THEN {sql_literal(rule.label)}"
            for rule in self
        ]
        default = sql_literal(self.default.label)
        cases = cases or [f"WHEN 1 = 1 THEN {default}"]  # CASE needs a WHEN.
        return "\n  ".join(["CASE", *cases, f"ELSE {default}"]) + "\nEND"

    def to_json(self) -> str:
        """Return versioned JSON, which `from_json` of any later release reads."""
        return json.dumps(to_document(self._content), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote. This runs no code, and raises ValueError if malformed."""
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"A rule set must be valid JSON: {error}") from error
        return cls(from_document(document))

    def __getstate__(self) -> dict[str, Any]:
        return to_document(self._content)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._content = from_document(state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleSet) and self._content == other._content


def _tested(content: Content) -> list[str]:
    return list(dict.fromkeys(c.feature for rule in content.premises for c in rule))


def _require_columns(wanted: list[str], present: list[str]) -> None:
    if absent := [name for name in wanted if name not in present]:
        raise ValueError(f"The rules test the columns {absent}, which X does not have.")


def named_columns(content: Content, table: Any, wanted: list[str]) -> dict[str, Column]:
    """Return some columns of a table, under the names that the rules have for them."""
    names = content.feature_names
    if content.has_names and not isinstance(table, np.ndarray):
        names = [str(name) for name in table.columns]
    elif table.shape[1] != len(names):
        raise ValueError(
            f"X has {table.shape[1]} features, but the rules expect {len(names)}."
        )
    _require_columns(wanted, names)
    return {n: replace(read_column(table, names.index(n)), name=n) for n in wanted}


def find_hits(content: Content, table: Any) -> Array:
    """Return whether each rule, and last the default, holds for each row."""
    columns = named_columns(content, table, _tested(content))
    hits = np.ones((len(content.premises) + 1, len(table)), bool)
    for holds, conditions in zip(hits, content.premises, strict=False):
        for condition in conditions:
            holds &= condition._passes(columns[condition.feature])
    return hits

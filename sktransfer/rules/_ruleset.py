"""Rules and a default, as a list or as a sum."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._runtime.checks import check_choice
from .._runtime.typing import Array
from .._tables.columns import Column, as_table, read_column
from ._conditions import Condition, show
from ._format import Content, from_document, to_document
from ._report import (
    MISSING_NOTE,
    Rule,
    as_html,
    describe_rules,
    how_it_decides,
    shows_risk,
)
from ._sql import DIALECTS, Writer
from ._tallies import Counts
from ._values import keep_rules, means_of


class RuleSet:
    """If-then rules that predict a class or a number.

    In the form "list" the first rule that holds decides, or else the default. In the form
    "sum" each rule that holds adds its points to those of the default.

    Get one from :func:`extract_rules`, an estimator's `rules_` or `from_json`. It is a
    sequence of :class:`Rule`, without the default. It reads a frame by the names of the
    columns that it tests, and an array by their positions.
    """

    def __init__(self, content: Content) -> None:
        self._content = content

    @property
    def form(self) -> str:
        """Either "list" or "sum"."""
        return self._content.form

    @cached_property
    def classes(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns. A regressor has none."""
        return np.array(self._content.classes, self._content.class_dtype)

    @property
    def feature_names(self) -> list[str]:
        """The columns of the table that the rules were extracted from."""
        return list(self._content.feature_names)

    @cached_property
    def _counts(self) -> Counts:
        return Counts.of(self._content)

    @cached_property
    def _rules(self) -> list[Rule]:
        return describe_rules(self._content, self._counts)

    @property
    def default(self) -> Rule:
        """What a list gives if no rule holds, or what a sum starts from."""
        return self._rules[-1]

    @property
    def n_conditions(self) -> int:
        """The number of conditions in all the rules. A range or a set counts once."""
        return sum(map(len, self._content.premises))

    @property
    def agreement(self) -> float:
        """How closely the rules follow the network on the training rows.

        For classes it is the share of rows with the same label, and for numbers R^2.
        It is NaN after rules are dropped, except in a classifier's list.
        """
        if self._content.labels:
            return float(self._counts.agreeing / self._counts.weights.sum())
        return np.nan if self._content.agreement is None else self._content.agreement

    @property
    def size_curve(self) -> Array:
        """For 0, 1, ... conditions, the loss on training and on held-out rows.

        It has the shape (n_sizes, 2), and is relative to the loss without rules. It comes
        from quick searches on parts of the rows, and is empty for a tiny table.
        """
        return np.reshape(self._content.size_curve, (-1, 2))

    def __len__(self) -> int:
        return len(self._content.premises)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules[:-1])

    def __getitem__(self, index: int | slice) -> Any:
        """Return a rule, or for a slice a set of those rules and the same default."""
        if isinstance(index, slice):
            return RuleSet(keep_rules(self._content, range(len(self))[index]))
        return self._rules[self._position(index)]

    def _position(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(
                f"There is no rule {index} among {len(self)}; see `default`."
            )
        return index % len(self)

    def drop(self, index: int) -> "RuleSet":
        """Return a copy without one rule, with the other rules' figures brought up to date."""
        dropped = self._position(index)
        kept = [k for k in range(len(self)) if k != dropped]
        return RuleSet(keep_rules(self._content, kept))

    def _require(self, holds: Any, what: str, instead: str) -> None:
        if not holds:
            task = "classifier" if self._content.classes else "regressor"
            raise ValueError(f"A {task}'s {self.form} has no {what}. Use {instead}.")

    def holds(self, X: Any) -> Array:
        """Tell whether each rule's conditions hold, in the shape (n_rows, n_rules)."""
        return find_hits(self._content, as_table(X))[:-1].T

    def apply(self, X: Any) -> Array:
        """Return the index of each row's deciding rule. The default's is ``len(self)``."""
        self._require(self.form == "list", "deciding rule", "`holds`")
        return find_hits(self._content, as_table(X)).argmax(axis=0)

    def _predict(self, hits: Array) -> Array:
        content = self._content
        if content.labels:
            return self.classes[content.labels][hits.argmax(axis=0)]
        means = means_of(content, hits)
        if content.classes:
            return self.classes[means.argmax(axis=1)]
        return means[:, 0] if content.is_vector else means

    def predict(self, X: Any) -> Array:
        """Return each row's label, or its number."""
        return self._predict(find_hits(self._content, as_table(X)))

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class."""
        self._require(self._content.classes, "probabilities", "`predict`")
        return means_of(self._content, find_hits(self._content, as_table(X)))

    def explain(self, row: Any) -> str:
        """Say why a row gets its prediction.

        Parameters
        ----------
        row : dict, pandas Series, sequence of values, or table of one row

        Returns
        -------
        str
            For a list, a line for each earlier rule's first failed condition, then the
            deciding rule. For a sum, a line for each rule that holds, then the result.
        """
        names = self._content.feature_names
        if isinstance(row, Mapping) or (hasattr(row, "keys") and np.ndim(row) == 1):
            cells = {str(name): row[name] for name in row.keys()}  # noqa: SIM118
            if not self._content.has_names and not cells.keys() & set(names):
                cells = dict(zip(names, cells.values(), strict=False))
            _require_columns(_tested(self._content), list(cells))
            row = [cells.get(name) for name in names]
        table = as_table([list(row)] if np.ndim(row) == 1 else row)
        if table.shape[0] != 1:
            raise ValueError(f"explain takes one row, not {table.shape[0]}.")
        columns = named_columns(self._content, table, _tested(self._content))

        def values(*conditions: Condition) -> str:
            cells = {c.feature: columns[c.feature].factorized[0] for c in conditions}
            return ", ".join(
                f"{show(name)} is {show(cell[0]) if cell else 'missing'}"
                for name, cell in cells.items()
            )

        lines = []
        for k, rule in enumerate(self):
            failed = [
                c for c in rule.conditions if not c._passes(columns[c.feature])[0]
            ]
            if not failed:
                verb = "decides" if self.form == "list" else "holds"
                lines.append(f"Rule {k} {verb}, as {values(*rule.conditions)}: {rule}")
            elif self.form == "list":
                lines.append(f"Rule {k} needs {failed[0]}, but {values(failed[0])}.")
            if self.form == "list" and not failed:
                return "\n".join(lines)
        if self.form == "list":
            return "\n".join([*lines, f"The default decides: {self.default}"])
        hits = find_hits(self._content, table)
        found = self._predict(hits)
        result = show(found[0] if len(self.classes) else found.round(12).tolist()[0])
        if self._content.classes:
            result += f", with probability {means_of(self._content, hits).max():.1%}"
        return "\n".join(
            [*lines, f"The default adds {self.default._outcome}, which gives {result}."]
        )

    @property
    def _principle(self) -> str:
        return how_it_decides(self._content, self.default)

    def _footer(self) -> str:
        if not len(self):
            return "No rule was found, so every row gets the same prediction."
        size = f"{self.n_conditions} condition{'s' * (self.n_conditions != 1)}"
        if not (np.isnan(self.agreement) or shows_risk(self._content)):
            figure = (
                f"{self.agreement:.1%} agreement"
                if self._content.classes
                else f"R2 of {self.agreement:.3f}"
            )
            size += f"; {figure} with the network on the training rows"
        return f"{size}.\n{self._principle}. {MISSING_NOTE}"

    def __str__(self) -> str:
        lines = [f"{k}: {rule}" for k, rule in enumerate(self._rules)]
        return "\n".join([*lines, self._footer()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(self._rules, self._footer())

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each rule and for the default."""
        import pandas as pd

        has_labels, has_classes = bool(self._content.labels), len(self.classes) > 0
        names = ["label", "support", "precision"] if has_labels else ["support"]
        names += ["value", "rows", *["rated"] * has_classes, "rate", "interval", "lift"]
        rows = [[r._start, *(getattr(r, name) for name in names)] for r in self._rules]
        return pd.DataFrame(rows, columns=["conditions", *names])

    def to_sql(
        self, dialect: str = "sqlite", *, output: str = "auto", of: Any = None
    ) -> str:
        """Return one SQL expression that gives for each row what the rules do.

        Parameters
        ----------
        dialect : {"sqlite", "duckdb", "postgresql", "mysql"}, default="sqlite"
        output : {"auto", "label", "risk", "probability", "value", "rule"}, default="auto"
            "auto" gives what `predict` does: a classifier's label or a regressor's value.
            "risk" is the probability of the rarer of two classes. "rule" gives what `apply` does.
        of : label or int, optional
            The class whose probability is wanted, by default the second of two; or the
            index of the output whose value is, by default that of the only one.

        Returns
        -------
        str
        """
        content = self._content
        check_choice("dialect", dialect, DIALECTS)
        own = ("label", "probability") if content.classes else ("value",)
        more = ["risk"] * (len(content.classes) == 2) + ["rule"] * (self.form == "list")
        check_choice("output", output, ("auto", *own, *more))
        writer, output = Writer(dialect), own[0] if output == "auto" else output
        if output in ("label", "rule", "risk"):
            if of is not None:
                raise ValueError(f'of={of!r} needs output="probability" or "value".')
            if output == "risk":
                return writer.mean(content, self._counts.rare_class)
            if output == "rule":
                return writer.first_of(content, list(range(len(self) + 1)))
            return writer.label(content)
        choices = content.classes or list(range(len(content.never_negative)))
        if of is None and len(choices) == 1 + bool(content.classes):
            of = choices[-1]
        if of not in choices:
            raise ValueError(f"of must be one of {choices}; got {of!r}.")
        return writer.mean(content, choices.index(of))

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
    if content.has_names and isinstance(table, nw.DataFrame):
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
    hits = np.ones((len(content.premises) + 1, table.shape[0]), bool)
    for holds, conditions in zip(hits, content.premises, strict=False):
        for condition in conditions:
            holds &= condition._passes(columns[condition.feature])
    return hits

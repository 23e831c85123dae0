"""The graph of a rule set."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .._tables.fields import Field
from .._training.losses import LOG_LINK_LOSSES
from ..rules import RuleSet
from ..rules._conditions import (
    Condition,
    HasWord,
    Levels,
    Period,
    whole_units,
)
from ..rules._format import Content
from ..rules._values import TIE_DIGITS
from ._cells import Table, read_field, text_columns
from ._source import Source
from ._text import exact_levels, stripped


def _read(condition: Condition, field: Any, column: Any) -> Any:
    is_exact = isinstance(condition, Levels) and condition.lookalikes is None
    if is_exact and column.dtype == object:
        return exact_levels(field, stripped(column), np.nan)
    return read_field(field, column)


def _passes(condition: Condition, cells: Any) -> Any:
    """Return 1 for each row that passes, and 0 for the others."""
    if isinstance(condition, Levels):
        return np.where(
            cells < len(condition.levels), not condition.missing, condition.missing
        )
    if isinstance(condition, HasWord):
        return np.where(
            np.isnan(cells),
            condition.missing,
            cells if condition.present else 1 - cells,
        )
    if isinstance(condition, Period):
        cells = whole_units(condition.part, cells)
    return condition.holds(cells)


def _build(content: Content, fields: dict[Condition, Field], table: Table) -> list[Any]:
    passes = {
        c: _passes(c, _read(c, f, table.column(f.source))) for c, f in fields.items()
    }
    any_column = min((field.source for field in fields.values()), default=0)
    always = table.column(any_column).filled_with(1)
    hits: Any = np.concatenate(
        [
            reduce(np.multiply, [passes[c] for c in rule], always)
            for rule in [*content.premises, ()]
        ],
        axis=1,
    )
    graph, values = hits.graph, np.array(content.values, float)
    if content.form == "list":
        first = hits.argmax(axis=1)
        means = graph.constant(values)[first]
        return (
            [graph.constant(content.labels)[first], means]
            if content.classes
            else [means]
        )
    raw = hits @ values
    if content.classes:
        raw = np.floor(raw * 10**TIE_DIGITS + 0.5) / 10**TIE_DIGITS
        return [raw.argmax(axis=1), graph.add("Softmax", raw, axis=1)]
    if content.loss in LOG_LINK_LOSSES:
        return [np.exp(raw)]
    return [np.maximum(raw, np.where(content.never_negative, 0, -np.inf))]


def rules_source(rules: RuleSet) -> Source:
    """Return a rule set as a source whose inputs are the columns that it tests."""
    content, names = rules._content, rules.feature_names
    fields = {
        c: replace(c.field, source=names.index(c.feature))
        for rule in content.premises
        for c in rule
    }
    return Source(
        names if content.has_names else [],
        len(names),
        # Without any condition, the first column tells the number of rows.
        text_columns(list(fields.values())) or {0: False},
        rules.classes if content.classes else None,
        len(content.values[0]),
        partial(_build, content, fields),
    )

"""From a fitted model and a user's table to a rule set."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from .._runtime.checks import check_count, is_auto, make_rng
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables import targets
from .._tables.sample import check_weights, distinct_rows, refine_groups
from .._tables.schema import Schema
from ._format import Content
from ._induce import Lesson, induce
from ._ruleset import RuleSet, find_hits
from ._spaces import Space, find_space, unwrap
from ._thresholds import to_conditions

# The search's time grows with the square of the size, and nobody reads more.
MAX_CONDITIONS = 200


def extract_rules(
    model: Any,
    X: Any,
    y: Any,
    max_conditions: int | str = "auto",
    *,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> RuleSet:
    """Turn a fitted classifier into a few if-then rules. The model is not changed.

    The network is distilled into plain biradial units, which are retrained with a
    penalty on shallow slopes until their windows are boxes. The boxes are pruned,
    ordered, and moved to their best cuts.

    Parameters
    ----------
    model : fitted classifier, or a fitted Pipeline or search that ends in one
        Its `class_weight` counts for the rules too. They use the raw columns that reach
        it, unless a step such as PCA mixes columns. Then they use, and their `predict`
        takes, that step's output.
    X : array-like or data frame of shape (n_rows, n_features)
        The training rows, as `model` takes them.
    y : array-like of shape (n_rows,)
    max_conditions : int or "auto", default="auto"
        The most conditions in the whole set, up to 200. "auto" takes the smallest set,
        up to 20, that validates about as well as the best.
    sample_weight : array-like of shape (n_rows,), optional
    random_state : int, RandomState or None, default=0

    Returns
    -------
    RuleSet

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sktransfer import BiradialRBFClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = BiradialRBFClassifier(random_state=0).fit(X, y)
    >>> print(extract_rules(model, X, y, max_conditions=2)[0])
    if flavanoids <= 1.23 then 2  [support 46, precision 91.3%]
    """
    check_max_conditions(max_conditions)
    steps, final = unwrap(model)
    if is_regressor(final) or not hasattr(final, "predict_proba"):
        raise ValueError(
            f"Rules predict classes, and {type(final).__name__} is not a classifier "
            "with predict_proba. For a numeric target, cut it into classes first."
        )
    check_is_fitted(final)
    return rules_in_space(
        final.classes_,
        find_space(steps, final, X),
        y,
        sample_weight=sample_weight,
        class_weight=getattr(final, "class_weight", None),
        max_conditions=max_conditions,
        rng=make_rng(random_state),
    )


def check_max_conditions(max_conditions: Any) -> None:
    """Require "auto" or a size that can be searched."""
    check_count("max_conditions", max_conditions, auto=True)
    if not is_auto(max_conditions) and max_conditions > MAX_CONDITIONS:
        raise ValueError(
            f"max_conditions must be at most {MAX_CONDITIONS}; got {max_conditions}."
        )


def rules_in_space(
    classes: Array,
    space: Space,
    y: Any,
    *,
    sample_weight: Any,
    class_weight: Any,
    max_conditions: Any,
    rng: np.random.Generator,
) -> RuleSet:
    """Return rules on a space's columns, which follow the model behind it."""
    y = targets.encode_labels(targets.read_labels(y, len(space.table)), classes)
    probabilities = space.predict_proba(space.native)
    weights = check_weights(sample_weight, len(y))
    factors = targets.class_weights(class_weight, classes, y, weights)
    table = space.table[:, space.columns]
    schema = Schema.infer(table, space.categorical)
    all_cells = schema.read(table)
    sample = distinct_rows(all_cells, y, weights, schema.categorical)
    cells, own = all_cells[sample.rows].astype(float), y[sample.rows]
    # Rounded, because the last digits vary with a row's place in its block.
    taught = probabilities[sample.rows].round(6)
    lesson = Lesson(
        schema,
        cells,
        own,
        taught,
        sample.weights * factors[own],
        sample.groups,
        lambda donors: space.ask(sample.rows[donors]).round(6),
    )
    with Workers(1) as workers:
        limit = None if is_auto(max_conditions) else max_conditions
        rules, bins = induce(lesson, limit, rng, workers)
    names = [space.names[j] for j in space.columns]
    content = Content(
        space.names,
        space.has_names,
        classes.tolist(),
        to_conditions(rules, bins, cells, schema, names),
        [box.label for box in rules],
        [],
        factors.tolist(),
        float(np.dot(weights, factors[y]) / len(cells)),
    )
    return RuleSet(
        _count(content, space.table, y, probabilities.argmax(axis=1), weights)
    )


def _count(
    content: Content, table: Any, y: Array, taught: Array, weights: Array
) -> Content:
    """Tally the training rows, and give each rule the class that most of its rows have."""
    hits = find_hits(content, table)
    counts = np.zeros((len(hits), len(content.classes)))
    np.add.at(counts, (hits.argmax(axis=0), y), weights)
    counts *= content.class_weights
    labels = [
        int(own.argmax()) if own.max() > own[label] else label
        for own, label in zip(counts, content.labels, strict=True)
    ]
    kinds = _distinct_kinds(np.vstack([hits[:-1], y, taught]), weights)
    tallies = [
        ("".join(map(str, kind[:-2])), kind[-2], kind[-1], weight)
        for kind, weight in kinds
    ]
    return replace(content, labels=labels, tallies=tallies)


def _distinct_kinds(columns: Array, weights: Array) -> list[tuple[list[int], float]]:
    """Return each distinct column that has weight, with its total weight."""
    groups = refine_groups(np.zeros(len(weights), np.int64), columns)
    first, totals = (
        np.unique(groups, return_index=True)[1],
        np.bincount(groups, weights),
    )
    kept = totals > 0
    return list(
        zip(columns.T[first[kept]].tolist(), totals[kept].tolist(), strict=True)
    )

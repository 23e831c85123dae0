"""What a rule set consists of, and its stored form."""

import math
import sys
from dataclasses import asdict, dataclass
from typing import Any

from .._runtime.migrations import Migration, migrate
from ._conditions import Condition, Interval, Levels

_FORMAT = "sktransfer.RuleSet"
# The first one takes a document from version 1 to version 2, and so on.
_MIGRATIONS: list[Migration] = []


@dataclass
class Content:
    """The rules, and enough about the training rows to score any subset of them.

    Attributes
    ----------
    feature_names : list of str
    has_names : bool
        Whether those came from a frame, or were made up for an array.
    classes : list
    premises : list of tuple of Condition
    labels : list of int
        The index among `classes` for each premise, and last for the default.
    tallies : list of (str, int, int, float)
        For a kind of training row: a 0 or 1 for whether each rule holds, its class,
        the network's class, and the total weight of such rows.
    class_weights : list of float
    row_weight : float
        The weight of a typical row.
    """

    feature_names: list[str]
    has_names: bool
    classes: list[Any]
    premises: list[tuple[Condition, ...]]
    labels: list[int]
    tallies: list[tuple[str, int, int, float]]
    class_weights: list[float]
    row_weight: float


def to_document(content: Content) -> dict[str, Any]:
    """Return dicts, lists, strings and numbers."""

    def condition(test: Condition) -> dict[str, Any]:
        if isinstance(test, Levels):
            return asdict(test) | {"levels": list(test.levels)}
        return asdict(test)

    *labels, default = (content.classes[label] for label in content.labels)
    return {
        "format": _FORMAT,
        "format_version": len(_MIGRATIONS) + 1,
        "feature_names": content.feature_names,
        "has_names": content.has_names,
        "classes": content.classes,
        "rules": [
            {"conditions": list(map(condition, premise)), "label": label}
            for premise, label in zip(content.premises, labels, strict=True)
        ],
        "default": default,
        "class_weights": content.class_weights,
        "row_weight": content.row_weight,
        "tallies": list(map(list, content.tallies)),
    }


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"This is not a well-formed rule set: {what}.")


def _field(parent: Any, key: str, *types: type) -> Any:
    _require(type(parent) is dict and key in parent, f"{key!r} is missing")
    _require(not types or type(parent[key]) in types, f"{key!r} has the wrong type")
    return parent[key]


def _is_number(value: Any, least: float = -math.inf) -> bool:
    return (
        type(value) in (int, float)
        and least <= value
        and abs(value) <= sys.float_info.max
    )


def _one_kind(values: list[Any], *types: type) -> bool:
    alike = any(all(type(value) is kind for value in values) for kind in types)
    return bool(values) and (alike or all(map(_is_number, values)))


def _condition(item: Any, names: list[str]) -> Condition:
    feature, missing = _field(item, "feature", str), _field(item, "missing", bool)
    _require(feature in names, f"{feature!r} is not among 'feature_names'")
    if "levels" in item:
        levels = _field(item, "levels", list)
        _require(_one_kind(levels, str), "'levels' must be strings, or numbers")
        return Levels(feature, tuple(levels), missing)
    low, high = bounds = _field(item, "low"), _field(item, "high")
    _require(all(b is None or _is_number(b) for b in bounds), "a bound is not a number")
    _require(None in bounds or low <= high, "'low' is above 'high'")
    return Interval(feature, low, high, missing, _field(item, "from_text", bool))


def from_document(document: Any) -> Content:
    """Undo `to_document`, checking everything."""
    _require(_field(document, "format") == _FORMAT, f"'format' is not {_FORMAT!r}")
    _field(document, "format_version", int)
    document = migrate(document, _MIGRATIONS, "rule set")
    names, classes = (
        _field(document, key, list) for key in ("feature_names", "classes")
    )
    _require(all(type(name) is str for name in names), "a feature's name is not text")
    _require(_one_kind(classes, str, bool), "'classes' must be labels of one type")
    for key in ("feature_names", "classes"):
        _require(len(set(document[key])) == len(document[key]), f"{key!r} has repeats")

    rules = _field(document, "rules", list)
    premises = [
        tuple(_condition(item, names) for item in _field(rule, "conditions", list))
        for rule in rules
    ]
    for premise in premises:
        n_features = len({condition.feature for condition in premise})
        _require(
            0 < n_features == len(premise), "a rule needs one condition per feature"
        )
    labels = [*(_field(rule, "label") for rule in rules), _field(document, "default")]
    _require(
        all(label in classes for label in labels), "a label is not among 'classes'"
    )

    tallies = _field(document, "tallies", list)
    for tally in tallies:
        _require(
            type(tally) is list
            and len(tally) == 4
            and type(tally[0]) is str
            and len(tally[0]) == len(rules)
            and set(tally[0]) <= {"0", "1"}
            and all(type(k) is int and 0 <= k < len(classes) for k in tally[1:3])
            and _is_number(tally[3], least=1e-300),
            "'tallies' do not match the rules and classes",
        )
    _require(tallies, "'tallies' is empty")
    weights, row_weight = (
        _field(document, "class_weights", list),
        _field(document, "row_weight"),
    )
    _require(
        len(weights) == len(classes) and all(_is_number(w, least=0) for w in weights),
        "'class_weights' needs a number for each class",
    )
    _require(_is_number(row_weight, least=1e-300), "'row_weight' is not positive")
    return Content(
        names,
        _field(document, "has_names", bool),
        classes,
        premises,
        [classes.index(label) for label in labels],
        list(map(tuple, tallies)),
        weights,
        row_weight,
    )

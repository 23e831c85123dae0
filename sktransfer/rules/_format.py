"""What a rule set consists of, and its stored form."""

import math
import sys
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from .._runtime.migrations import Migration, migrate, rules_1
from .._tables.dates import Calendar
from .._training.losses import LOG_LINK_LOSSES
from ._conditions import NAMES, SECONDS, Condition, HasWord, Interval, Levels, Period

FORMS = ("list", "sum")
QUANTILE_LOSSES = ("absolute_error", "quantile")
REGRESSION_LOSSES = ("squared_error", *QUANTILE_LOSSES, *LOG_LINK_LOSSES)
_FORMAT = "sktransfer.RuleSet"
_KINDS = {"interval": Interval, "levels": Levels, "period": Period, "word": HasWord}
# The first one takes a document from version 1 to version 2, and so on.
_MIGRATIONS: list[Migration] = [rules_1.upgrade]


class Tally(NamedTuple):
    """The training rows of one kind.

    Attributes
    ----------
    hits : str
        In a list, a 0 or 1 for whether each rule holds. In a sum a tally has the rows of
        the one rule that is marked, or with none marked all the rows.
    label, network_label : int
        The index of their class, and in a list that of the network's. Otherwise 0.
    rows : int or None
        None if the document did not count them.
    weight : float
    sums : list of float
        For a regressor, each output's weighted sum.
    """

    hits: str
    label: int
    network_label: int
    rows: int | None
    weight: float
    sums: list[float]


@dataclass
class Content:
    """The rules, and enough about the training rows to score any subset of them.

    Attributes
    ----------
    feature_names : list of str
    has_names : bool
        Whether those came from a frame, or were made up for an array.
    form, loss : str
    premises : list of tuple of Condition
    values : list of list of float
        For each premise, and last for the default, a number per class or output: in a
        list the probability or the prediction, and in a sum the points.
    labels : list of int
        Likewise the index of the class that each rule predicts. Only lists have them.
    classes : list
        Empty for a regressor.
    class_dtype : str or None
        For labels that JSON lacks, such as dates, NumPy's name of their type.
    class_weights : list of float
    never_negative : list of bool
        For each output of a regressor, whether it is kept from going below 0.
    is_vector : bool
        Whether a regressor's target had one dimension.
    tallies : list of Tally
    row_weight : float
        The weight of a typical row.
    agreement : float or None
        With the network, where the tallies do not give it.
    size_curve : list of (float, float)
        For 0, 1, ... conditions, the loss on the training and on the held-out rows.
    """

    feature_names: list[str]
    has_names: bool
    form: str
    loss: str
    premises: list[tuple[Condition, ...]]
    values: list[list[float]]
    labels: list[int]
    classes: list[Any]
    class_dtype: str | None
    class_weights: list[float]
    never_negative: list[bool]
    is_vector: bool
    tallies: list[Tally]
    row_weight: float
    agreement: float | None
    size_curve: list[list[float]]


def to_document(content: Content) -> dict[str, Any]:
    """Return dicts, lists, strings and numbers."""

    def condition(test: Condition) -> dict[str, Any]:
        kind = next(name for name, own in _KINDS.items() if type(test) is own)
        fields = {
            k: list(v) if type(v) is tuple else v for k, v in asdict(test).items()
        }
        return {"kind": kind, **fields}

    def outcome(k: int) -> dict[str, Any]:
        label = {"label": content.classes[content.labels[k]]} if content.labels else {}
        return {**label, "values": content.values[k]}

    rules = [
        {"conditions": list(map(condition, premise)), **outcome(k)}
        for k, premise in enumerate(content.premises)
    ]
    apart = ("premises", "values", "labels", "tallies")
    return {
        "format": _FORMAT,
        "format_version": len(_MIGRATIONS) + 1,
        "rules": rules,
        "default": outcome(-1),
        **{name: value for name, value in vars(content).items() if name not in apart},
        "tallies": list(map(list, content.tallies)),
    }


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"This is not a well-formed rule set: {what}.")


def _field(parent: Any, key: str, *types: type | None) -> Any:
    _require(type(parent) is dict and key in parent, f"{key!r} is missing")
    value = parent[key]
    is_right = not types or (None if value is None else type(value)) in types
    _require(is_right, f"{key!r} has the wrong type")
    return value


def _is_number(value: Any, least: float = -math.inf) -> bool:
    return (
        type(value) in (int, float)
        and least <= value
        and abs(value) <= sys.float_info.max
    )


def _are_numbers(values: Any, count: int, least: float = -math.inf) -> bool:
    is_list = type(values) is list and len(values) == count
    return is_list and all(_is_number(value, least) for value in values)


def _one_kind(values: list[Any]) -> bool:
    alike = any(all(type(value) is kind for value in values) for kind in (str, bool))
    return alike or all(map(_is_number, values))


def _period(item: Any, feature: str, missing: bool) -> Period:
    part, stored = _field(item, "part", str), _field(item, "calendar")
    _require(part in NAMES | SECONDS, f"{part!r} is no part of a date")
    calendar = Calendar(
        _field(stored, "order", str),
        _field(stored, "format", str, None),
        _field(stored, "zone", str, None),
        _field(stored, "first_year", int),
    )
    start, end = (_field(item, key, str, None) for key in ("start", "end"))
    period = Period(feature, part, start, end, missing, calendar)
    try:
        _ = period.bounds
    except (ValueError, LookupError, TypeError):
        _require(False, f"{start!r} or {end!r} is no {part}")
    return period


def _condition(item: Any, names: set[str]) -> Condition:
    feature, missing = _field(item, "feature", str), _field(item, "missing", bool)
    _require(feature in names, f"{feature!r} is not among 'feature_names'")
    kind = _field(item, "kind", str)
    _require(kind in _KINDS, f"{kind!r} is no kind of condition")
    if kind == "period":
        return _period(item, feature, missing)
    if kind == "word":
        word = _field(item, "word", str)
        _require(word.isalnum() or not word, f"{word!r} is not one word")
        return HasWord(feature, word, _field(item, "present", bool), missing)
    if kind == "levels":
        levels, others = (
            _field(item, "levels", list),
            _field(item, "lookalikes", list, None),
        )
        _require(
            levels and _one_kind(levels + (others or [])), "'levels' need one type"
        )
        return Levels(
            feature, tuple(levels), missing, None if others is None else tuple(others)
        )
    low, high = bounds = _field(item, "low"), _field(item, "high")
    _require(all(b is None or _is_number(b) for b in bounds), "a bound is not a number")
    _require(None in bounds or low <= high, "'low' is above 'high'")
    from_text, lenient = (_field(item, key, bool) for key in ("from_text", "lenient"))
    return Interval(feature, low, high, missing, from_text, lenient)


def _check_targets(content: Content) -> None:
    classes, n_outputs = content.classes, len(content.never_negative)
    losses = ("log_loss",) if classes else REGRESSION_LOSSES
    _require(
        content.form in FORMS and content.loss in losses, "unknown 'form' or 'loss'"
    )
    _require(_one_kind(classes), "'classes' must be labels of one type")
    _require(len(set(classes)) == len(classes), "'classes' has repeats")
    _require(
        bool(classes) != bool(n_outputs)
        and all(type(flag) is bool for flag in content.never_negative),
        "it needs either 'classes' or a 'never_negative' flag for each output",
    )
    try:
        _require(
            np.array(classes, content.class_dtype).ndim == 1, "a bad 'class_dtype'"
        )
    except (TypeError, ValueError):
        _require(False, "'class_dtype' does not suit 'classes'")
    _require(
        _are_numbers(content.class_weights, len(classes), least=0),
        "'class_weights' needs a number for each class",
    )
    _require(
        all(_are_numbers(v, len(classes) + n_outputs) for v in content.values),
        "'values' need a number for each class or output",
    )


def _tally(item: Any, content: Content) -> Tally:
    _require(type(item) is list and len(item) == len(Tally._fields), "a bad tally")
    tally, n_labels = Tally(*item), max(len(content.classes), 1)
    _require(
        type(tally.hits) is str
        and len(tally.hits) == len(content.premises)
        and set(tally.hits) <= {"0", "1"}
        and all(type(k) is int and 0 <= k < n_labels for k in item[1:3])
        and (tally.rows is None or (type(tally.rows) is int and 0 < tally.rows < 2**53))
        and _is_number(tally.weight, least=1e-300)
        and _are_numbers(tally.sums, len(content.never_negative)),
        "'tallies' do not match the rules and classes",
    )
    return tally


def from_document(document: Any) -> Content:
    """Undo `to_document`, checking everything."""
    _require(_field(document, "format") == _FORMAT, f"'format' is not {_FORMAT!r}")
    _field(document, "format_version", int)
    document = migrate(document, _MIGRATIONS, "rule set")
    names, classes, rules = (
        _field(document, key, list) for key in ("feature_names", "classes", "rules")
    )
    _require(all(type(name) is str for name in names), "a feature's name is not text")
    _require(len(known := set(names)) == len(names), "'feature_names' has repeats")
    premises = [
        tuple(_condition(item, known) for item in _field(rule, "conditions", list))
        for rule in rules
    ]
    _require(all(premises), "a rule needs a condition")
    outcomes, form = (
        [*rules, _field(document, "default")],
        _field(document, "form", str),
    )
    labels = [_field(one, "label") for one in outcomes if classes and form == "list"]
    _require(all(label in classes for label in labels), "a label is not in 'classes'")
    content = Content(
        feature_names=names,
        has_names=_field(document, "has_names", bool),
        form=form,
        loss=_field(document, "loss", str),
        premises=premises,
        values=[_field(one, "values") for one in outcomes],
        labels=list(map(classes.index, labels)),
        classes=classes,
        class_dtype=_field(document, "class_dtype", str, None),
        class_weights=_field(document, "class_weights"),
        never_negative=_field(document, "never_negative", list),
        is_vector=_field(document, "is_vector", bool),
        tallies=[],
        row_weight=_field(document, "row_weight"),
        agreement=_field(document, "agreement", int, float, None),
        size_curve=_field(document, "size_curve", list),
    )
    _check_targets(content)
    content.tallies = [
        _tally(one, content) for one in _field(document, "tallies", list)
    ]
    _require(
        any(form == "list" or "1" not in tally.hits for tally in content.tallies),
        "'tallies' lack the training rows",
    )
    _require(_is_number(content.row_weight, 1e-300), "'row_weight' is not positive")
    _require(all(_are_numbers(v, 2) for v in content.size_curve), "a bad 'size_curve'")
    return content

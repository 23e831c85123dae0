"""What a rule set consists of, and its stored form."""

import sys
from dataclasses import asdict, dataclass, fields, is_dataclass
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from .._runtime.migrations import Migration, migrate, rules_1, rules_2
from .._training.losses import LOG_LINK_LOSSES
from ._conditions import (
    NAMES,
    SECONDS,
    Condition,
    HasWord,
    Interval,
    Label,
    Levels,
    Period,
)

FORMS = ("list", "sum")
REGRESSION_LOSSES = ("squared_error", "absolute_error", "quantile", *LOG_LINK_LOSSES)
_FORMAT = "sktransfer.RuleSet"
_KINDS = {"interval": Interval, "levels": Levels, "period": Period, "word": HasWord}
# The first one takes a document from version 1 to version 2, and so on.
_MIGRATIONS: list[Migration] = [rules_1.upgrade, rules_2.upgrade]


class Tally(NamedTuple):
    """The totals of some training rows, which are never just one or two.

    Attributes
    ----------
    hits : str
        In a list, a 0 or 1 for whether each rule holds. In a sum a tally has the rows of
        the one rule that is marked, or with none marked all the rows.
    rows : int or None
        None if the document did not count them.
    weight : float
    squared_weights : float or None
        Gives the effective number of observations, ``weight ** 2 / squared_weights``.
    sums : list of float
        The weight of each class, or each output's weighted sum.
    squares : list of float
        For a regressor, each output's weighted squared distance from its mean here.
    taught : list of float
        For a classifier's list, the weight of each of the network's labels.
    """

    hits: str
    rows: int | None
    weight: float
    squared_weights: float | None
    sums: list[float]
    squares: list[float]
    taught: list[float]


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
    agreement : float or None
        With the network, where the tallies do not give it.
    size_curve : list of (float, float)
        For 0, 1, ... conditions, the loss on the training and on the held-out rows.
    unfit_for_sql : list of str
        The columns whose training text SQL does not read as the conditions do.
    """

    feature_names: list[str]
    has_names: bool
    form: str
    loss: str
    premises: list[tuple[Condition, ...]]
    values: list[list[float]]
    labels: list[int]
    classes: list[Label]
    class_dtype: str | None
    class_weights: list[float]
    never_negative: list[bool]
    is_vector: bool
    tallies: list[Tally]
    agreement: float | None
    size_curve: list[list[float]]
    unfit_for_sql: list[str]


def to_document(content: Content) -> dict[str, Any]:
    """Return dicts, lists, strings and numbers."""

    def condition(test: Condition) -> dict[str, Any]:
        kind = next(name for name, own in _KINDS.items() if type(test) is own)
        items = asdict(test).items()
        return {"kind": kind} | {
            k: list(v) if type(v) is tuple else v for k, v in items
        }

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
        "tallies": [tally._asdict() for tally in content.tallies],
    }


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(what)


def _read(value: Any, kind: Any, name: str) -> Any:
    """Return plain data as an annotated type, or raise ValueError."""
    origin, options = get_origin(kind), get_args(kind)
    if kind == Condition:
        kind = _KINDS[value["kind"]]
    elif origin is UnionType:
        plain = (list if get_origin(one) else one for one in options)
        own = dict(zip(plain, options, strict=True))
        return _read(value, own.get(type(value), options[0]), name)
    elif origin and type(value) is list:
        return origin(_read(item, options[0], name) for item in value)
    if is_dataclass(kind) or kind is Tally:
        types: Any = get_type_hints(kind)
        names = Tally._fields if kind is Tally else [f.name for f in fields(kind)]  # type: ignore[arg-type]
        return kind(*(_read(value[name], types[name], name) for name in names))  # type: ignore[operator]
    is_right = type(value) is kind or (kind, type(value)) == (float, int)
    _require(is_right, f"{name!r} has the wrong type")
    _require(
        kind not in (int, float) or abs(value) <= sys.float_info.max, "a bad number"
    )
    return value


def _is_one_kind(values: Any) -> bool:
    return len({float if type(value) is int else type(value) for value in values}) <= 1


def _check_condition(test: Condition) -> None:
    if isinstance(test, Period):
        _require(test.part in NAMES | SECONDS and test.bounds, "a bad 'part'")
    elif isinstance(test, Levels):
        levels = test.levels + (test.lookalikes or ())
        _require(test.levels and _is_one_kind(levels), "'levels' need one type")
    elif isinstance(test, Interval) and test.low is not None and test.high is not None:
        _require(test.low <= test.high, "'low' is above 'high'")


def _check(content: Content) -> None:
    names, classes = content.feature_names, content.classes
    _require(len(known := set(names)) == len(names), "'feature_names' has repeats")
    for premise in content.premises:
        _require(premise, "a rule needs a condition")
        for test in premise:
            _require(test.feature in known, f"{test.feature!r} is no feature")
            _check_condition(test)
    losses = ("log_loss",) if classes else REGRESSION_LOSSES
    _require(content.form in FORMS and content.loss in losses, "a bad 'form' or 'loss'")
    _require(bool(classes) != bool(content.never_negative), "a bad 'never_negative'")
    _require(
        _is_one_kind(classes)
        and len(set(np.array(classes, content.class_dtype))) == len(classes)
        and len(content.class_weights) == len(classes),
        "'classes' must be distinct labels of one type, each with a weight",
    )
    width = len(classes or content.never_negative)
    _require(
        {len(v) for v in content.values} == {width}, "'values' have a wrong length"
    )
    _require(all(len(pair) == 2 for pair in content.size_curve), "a bad 'size_curve'")
    for hits, rows, weight, squared_weights, sums, squares, taught in content.tallies:
        _require(
            len(hits) == len(content.premises)
            and set(hits) <= {"0", "1"}
            and all(
                count is None or count > 0 for count in (rows, weight, squared_weights)
            )
            and len(sums) == width
            and len(squares) in (0, width)
            and len(taught) == width * bool(content.labels),
            "'tallies' do not match the rules and classes",
        )
    _require(
        any(content.form == "list" or "1" not in t.hits for t in content.tallies),
        "'tallies' lack the training rows",
    )


def from_document(document: Any) -> Content:
    """Undo `to_document`, checking everything. A rule set may come from anywhere."""
    try:
        _require(document["format"] == _FORMAT, f"'format' is not {_FORMAT!r}")
        stored = migrate(document, _MIGRATIONS, "rule set")
        outcomes, classes = [*stored["rules"], stored["default"]], stored["classes"]
        has_labels = classes and stored["form"] == "list"
        stored["premises"] = [rule["conditions"] for rule in stored["rules"]]
        stored["values"] = [one["values"] for one in outcomes]
        stored["labels"] = [classes.index(o["label"]) for o in outcomes if has_labels]
        _require(type(stored["rules"]) is list, "'rules' has the wrong type")
        _check(content := _read(stored, Content, "rule set"))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if type(error) is KeyError else error
        raise ValueError(f"This is not a well-formed rule set: {cause}.") from error
    return content

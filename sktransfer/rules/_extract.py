"""From a fitted model and a user's table to a rule set."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from .._runtime.checks import check_choice, check_count, is_auto, make_rng
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.columns import Columns, as_table
from .._tables.dates import CYCLES
from .._tables.fields import Word
from .._tables.observations import Observed, Target
from .._tables.sample import Sample
from .._tables.schema import Schema
from .._tables.training import read_sample
from ._cuts import INTERVAL, LEVELS, MIN_ROWS, ONE_SIDED
from ._format import FORMS
from ._induce import induce
from ._outcomes import Task
from ._ruleset import RuleSet, find_hits
from ._sql import agrees_in_sql
from ._teacher import Teacher, unwrap
from ._teaching import Teaching
from ._thresholds import Reading, to_conditions

# The search's time grows with the square of the size, and nobody reads more.
MAX_CONDITIONS = 200
# Of a column of free text, this many words can be tested.
_N_WORDS = 50
# So many times the usual copies of a row are a further observation, and in a table of so
# few distinct rows each copy is.
_MANY_COPIES, _FEW_ROWS = 4, 20


def extract_rules(
    model: Any,
    X: Any,
    y: Any,
    max_conditions: int | str = "auto",
    *,
    form: str = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    random_state: Any = 0,
) -> RuleSet:
    """Turn a fitted classifier or regressor into a few if-then rules.

    The rules are fitted to the model's predictions and to `y` together, which keeps noise
    out of them. The model is not changed.

    Parameters
    ----------
    model : fitted estimator, or a fitted Pipeline or search that ends in one
        Its `class_weight`, `loss` and monotonic constraints hold for the rules too.
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        The training rows, as `model` takes them. The rules read such a table, whatever
        a Pipeline does to it, and use only the columns that reach the estimator.
    y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
    max_conditions : int or "auto", default="auto"
        The most conditions in the whole set, up to 200. "auto" keeps those, up to 20,
        that the observed targets bear out.
    form : {"auto", "list", "sum"}, default="auto"
        In a list the first rule that holds decides. In a sum each one that holds adds its
        points. "auto" is a list for a classifier, and a sum for a regressor.
    sample_weight : array-like of shape (n_rows,), optional
        A weight of k is k copies of the row.
    groups, times : array-like of shape (n_rows,), optional
        The size and the effects are validated on whole groups, or on the latest rows.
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
    if ... <= ... then ...  [... rows, rate of ... (95% CI ...), lift ...]
    """
    check_max_conditions(max_conditions)
    check_choice("form", form, ("auto", *FORMS))
    steps, final = unwrap(model)
    if not (is_regressor(final) or hasattr(final, "predict_proba")):
        raise ValueError(
            "Rules need a regressor, or a classifier with predict_proba, and "
            f"{type(final).__name__} is neither."
        )
    check_is_fitted(final)
    options = {"sample_weight": sample_weight, "groups": groups, "times": times}
    request = Request(max_conditions, form, final.get_params(deep=False), **options)
    teacher = Teacher(steps, final, as_table(X))
    return draw_rules(teacher, X, y, request, make_rng(random_state))[0]


def check_max_conditions(max_conditions: Any) -> None:
    """Require "auto" or a size that can be searched."""
    check_count("max_conditions", max_conditions, auto=True)
    if not is_auto(max_conditions) and max_conditions > MAX_CONDITIONS:
        raise ValueError(
            f"max_conditions must be at most {MAX_CONDITIONS}; got {max_conditions}."
        )


@dataclass
class Request:
    """The arguments of `extract_rules`. `params` has the teacher's loss and class weights."""

    max_conditions: Any
    form: str
    params: dict[str, Any]
    sample_weight: Any
    groups: Any
    times: Any


def _is_boolean(table: Any, position: int, values: Array) -> bool:
    """Tell whether a column holds True and False, given its cells."""
    present = np.flatnonzero(~np.isnan(values))
    cell = table[int(present[0]), position] if len(present) else None
    return isinstance(cell, bool | np.bool_)


def _observations(observed: Observed, sample: Sample) -> Array:
    """Return how many observations each row of a sample stands for, for the least size of a rule.

    Copies of a row are one, unless they are to be expected, or are far more than a join makes.
    """
    weights, n_rows = sample.weights, len(sample.rows)
    # In so small a table, any rule's prediction tells as much as its rows would.
    if n_rows < 2 * MIN_ROWS:
        return np.full(n_rows, float(MIN_ROWS))
    expected = (observed.counts.sum() - n_rows) * weights / weights.sum()
    many = _MANY_COPIES * np.median(weights)
    typical = many if n_rows > _FEW_ROWS else 1 / sample.unit
    return np.floor(np.maximum(1 + expected.clip(0), weights / typical) + 1e-6)


def draw_rules(
    teacher: Teacher, X: Any, y: Any, request: Request, rng: np.random.Generator
) -> tuple[RuleSet, Schema]:
    """Return rules that follow a model, and how each column is read."""
    task = Task.read(teacher, X, y, request.sample_weight, request.params)
    target = Target(task.y, task.weights, request.groups, request.times)
    whole, (used, listed, signs) = teacher.table, teacher.columns(target)
    table = Columns(whole if len(used) == whole.shape[1] else whole[:, used.tolist()])
    for j in np.flatnonzero(~table.numeric).tolist():
        listed[j] |= table[j].declared
    schema = Schema.infer(
        table, listed, None, target=target, n_words=_N_WORDS, placeholders=False
    )
    cells, sample = read_sample(schema, table, target)
    observations = _observations(Observed(table, target, listed), sample)

    unordered, signs = schema.categorical & ~schema.ordered, signs[schema.sources]
    # A constrained column may be cut only in its own order.
    cyclic = [
        isinstance(f, Word) or getattr(f, "part", "") in CYCLES for f in schema.fields
    ]
    if (barred := (signs != 0) & (unordered | cyclic)).any():
        cells = np.where(barred, np.nan, cells)

    def ask(donors: Array) -> Array:
        by_column = dict(zip(used.tolist(), donors.T, strict=True))
        return task.scaled(teacher.predict(teacher.mix(donors[:, 0], by_column)))

    teaching = Teaching(
        cells,
        np.where(unordered, LEVELS, np.where(signs != 0, ONE_SIDED, INTERVAL)),
        signs,
        schema.sources,
        replace(sample, weights=task.search_weights(sample)),
        observations,
        task.search_targets(sample.rows),
        task.loss,
        task.scaled(task.predictions[sample.rows]),
        ask,
        teacher.units,
    )
    form = request.form
    if is_auto(form):
        form = "list" if task.loss.has_classes else "sum"
    with Workers(1):
        limit = None if is_auto(request.max_conditions) else request.max_conditions
        fit, binned, curve = induce(teaching, form, limit, rng)
    boxes, raw = fit.tidied()

    own = whole.columns if isinstance(whole, nw.DataFrame) else []
    has_names = bool(own) and all(isinstance(name, str) for name in own)
    names = list(own) if has_names else [f"x{j}" for j in range(whole.shape[1])]
    readings = {
        k: Reading(
            names[used[field.source]],
            field,
            _is_boolean(table.table, field.source, cells[:, k]),
            cells[binned, k].astype(float),
            fit.problem.bins.tops[k].astype(float),
        )
        for k in {cut.column for box in boxes for cut in box.cuts}
        for field in [schema.fields[k]]
    }
    premises = to_conditions(boxes, readings, form == "list")
    places = {names[j]: k for k, j in enumerate(used.tolist())}
    tests = {test for premise in premises for test in premise}
    unfit = {t.feature for t in tests if not agrees_in_sql(t, table[places[t.feature]])}
    content = task.content(
        feature_names=names,
        has_names=has_names,
        form=form,
        premises=premises,
        size_curve=curve.round(4).tolist(),
        unfit_for_sql=sorted(unfit),
    )
    with Workers(1):
        hits = find_hits(content, whole)
        content = task.with_outcomes(
            content, raw, hits, sample, observations, is_free=not signs.any()
        )
    fields = [replace(f, source=int(used[f.source])) for f in schema.fields]
    return RuleSet(content), Schema(fields, [])

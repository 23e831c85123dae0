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
from .._tables import targets
from .._tables.columns import Columns, as_table
from .._tables.dates import CYCLES
from .._tables.fields import Word
from .._tables.sample import check_weights, distinct_rows
from .._tables.schema import Schema, observed_rows
from .._training.losses import LogLoss, Loss, make_loss
from ._format import FORMS, REGRESSION_LOSSES
from ._induce import Teaching, induce
from ._outcomes import Target, with_outcomes
from ._ruleset import RuleSet, find_hits
from ._steepen import Units
from ._teacher import Teacher, unwrap
from ._thresholds import Reading, to_conditions

# The search's time grows with the square of the size, and nobody reads more.
MAX_CONDITIONS = 200
# Of a column of free text, this many words can be tested.
_N_WORDS = 50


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
        The most conditions in the whole set, up to 200. "auto" takes the smallest set,
        up to 20, that validates about as well as the best.
    form : {"auto", "list", "sum"}, default="auto"
        In a list the first rule that holds decides. In a sum each one that holds adds its
        points. "auto" is a list for a classifier, and a sum for a regressor.
    sample_weight : array-like of shape (n_rows,), optional
        A weight of k is k copies of the row.
    groups, times : array-like of shape (n_rows,), optional
        The size is validated on whole groups, or on the latest rows.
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
    if ... <= ... then ...  [... rows, ...% are ..., lift ...]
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
    return draw_rules(
        Teacher(steps, final, as_table(X)), X, y, request, make_rng(random_state)
    )[0]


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

    def loss(self) -> tuple[str, Loss]:
        """Return a regressor's loss and its name. One that rules lack is the squared error."""
        name = self.params.get("loss")
        name = name if name in REGRESSION_LOSSES else "squared_error"
        # Gradient boosting calls its quantile alpha.
        quantile = self.params.get("quantile", self.params.get("alpha"))
        power = self.params.get("power", 1.5) if name == "tweedie" else 1.5
        return name, make_loss(name, quantile if name == "quantile" else None, power)


def _read_target(teacher: Teacher, X: Any, y: Any, request: Request) -> Target:
    n_rows, predictions = teacher.table.shape[0], teacher.predict(X)
    weights = check_weights(request.sample_weight, n_rows)
    if is_regressor(teacher.final):
        y, (name, loss) = targets.read_values(y, n_rows), request.loss()
        targets.check_outputs(y, predictions.shape[1])
        loss.check_target(y)
        scale = targets.TargetScale.fit(y[weights > 0], weights[weights > 0], name)
        return Target(
            y.reshape(n_rows, -1), weights, predictions, name, loss, scale=scale
        )
    classes = teacher.final.classes_
    y = targets.encode_labels(targets.read_labels(y, n_rows), classes)
    factors = targets.class_weights(
        request.params.get("class_weight"), classes, y, weights
    )
    return Target(
        y, weights, predictions, "log_loss", LogLoss(len(classes)), classes, factors
    )


def _is_boolean(table: Any, position: int, values: Array) -> bool:
    """Tell whether a column holds True and False, given its cells."""
    present = np.flatnonzero(~np.isnan(values))
    cell = table[int(present[0]), position] if len(present) else None
    return isinstance(cell, bool | np.bool_)


def draw_rules(
    teacher: Teacher, X: Any, y: Any, request: Request, rng: np.random.Generator
) -> tuple[RuleSet, Schema]:
    """Return rules that follow a model, and how each column is read."""
    target, whole = _read_target(teacher, X, y, request), teacher.table
    used, listed, signs = teacher.columns(target.y, target.weights)
    table = Columns(whole if len(used) == whole.shape[1] else whole[:, used.tolist()])
    for j in np.flatnonzero(~table.numeric).tolist():
        listed[j] |= table[j].declared
    rows = observed_rows(table, listed, target.y, target.weights)
    schema = Schema.infer(table, listed, None, rows=rows, n_words=_N_WORDS)
    cells = schema.read(table)
    identities, categorical = schema.identify(table, cells)
    structure = request.groups, request.times
    sample = distinct_rows(
        identities, target.y, target.weights, categorical, *structure
    )

    unordered, signs = schema.categorical & ~schema.ordered, signs[schema.sources]
    # A constrained column may be cut only in its own order.
    cyclic = [
        isinstance(f, Word) or getattr(f, "part", "") in CYCLES for f in schema.fields
    ]
    if (barred := (signs != 0) & (unordered | cyclic)).any():
        cells = np.where(barred, np.nan, cells)

    def ask(donors: Array) -> Array:
        made_up = teacher.mix(
            donors[:, 0], dict(zip(used.tolist(), donors.T, strict=True))
        )
        return target.scaled(teacher.predict(made_up))

    teaching = Teaching(
        cells,
        unordered,
        signs,
        schema.sources,
        replace(sample, weights=target.search_weights(sample)),
        target.search_targets(sample.rows),
        target.loss,
        target.scaled(target.predictions[sample.rows]),
        ask,
        Units(teacher, schema, cells, used[schema.sources]),
    )
    form = request.form
    if is_auto(form):
        form = "list" if target.loss.has_classes else "sum"
    with Workers(1):
        limit = None if is_auto(request.max_conditions) else request.max_conditions
        fit, binned, curve = induce(teaching, form, limit, rng)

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
        for k in {cut.column for box in fit.boxes for cut in box.cuts}
        for field in [schema.fields[k]]
    }
    premises = to_conditions(fit.boxes, readings, form == "list")
    content = target.content(names, has_names, form, premises, sample, curve)
    with Workers(1):
        content = with_outcomes(content, fit, target, find_hits(content, whole))
    fields = [replace(f, source=int(used[f.source])) for f in schema.fields]
    return RuleSet(content), Schema(fields, [])

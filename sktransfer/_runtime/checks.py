"""Checks of constructor parameters, whose errors name the parameter and the mend."""

import math
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def _refuse(name: str, value: Any, wanted: str, auto: bool = False) -> None:
    either = '"auto" or ' if auto else ""
    raise ValueError(f"{name} must be {either}{wanted}; got {value!r}.")


def warn_unused(name: str, needs: str) -> None:
    """Say that a parameter which the user set has no effect."""
    warnings.warn(f"{name} has no effect here. It needs {needs}.", stacklevel=2)


def is_auto(value: Any) -> bool:
    """Tell whether a parameter is left for `fit` to choose."""
    return isinstance(value, str) and value == "auto"


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of several names."""
    if not isinstance(value, str) or value not in choices:
        _refuse(name, value, "one of " + ", ".join(map(repr, choices)))


def check_flag(name: str, value: Any) -> None:
    """Require a boolean."""
    if not isinstance(value, bool | np.bool_):
        _refuse(name, value, "True or False")


def check_count(name: str, value: Any, *, least: int = 1, auto: bool = False) -> None:
    """Require a whole number."""
    if auto and is_auto(value):
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        _refuse(name, value, f"an integer of at least {least}", auto)


def check_between(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Require a number strictly between two bounds."""
    if not isinstance(value, Real) or not low < float(value) < high:
        upper = f" and below {high}" if high < math.inf else ""
        _refuse(name, value, f"a number above {low}{upper}")


def check_auto_or_below(name: str, value: Any, high: float = math.inf) -> None:
    """Require "auto" or a number in [0, high)."""
    if is_auto(value):
        return
    if not isinstance(value, Real) or not 0 <= float(value) < high:
        _refuse(name, value, f"a number of at least 0 and below {high}", auto=True)


def make_rng(random_state: Any) -> np.random.Generator:
    """Return a generator seeded as scikit-learn's `random_state` says."""
    try:
        source = check_random_state(random_state)
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a "
            f"RandomState; got {random_state!r}."
        ) from error
    return np.random.default_rng(source.randint(2**31))

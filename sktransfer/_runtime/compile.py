"""How a loop becomes a kernel: compiled on first use, and cached on disk."""

import hashlib
import pkgutil
from collections.abc import Callable
from functools import cached_property
from inspect import getclosurevars
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from .jit import dispatcher, inlined

__all__ = ["Kernel", "inlined"]


def _dependencies(function: Any, found: dict[str, bytes]) -> dict[str, bytes]:
    """Collect the source files and the constants that a function compiles from."""
    module, scope = function.__module__, function.__globals__
    if module not in found:  # Unlike `open`, this can read from a zip file.
        found[module] = pkgutil.get_data(module, Path(scope["__file__"]).name) or b""
    values = {name: scope.get(name) for name in function.__code__.co_names}
    for name, value in {**values, **getclosurevars(function).nonlocals}.items():
        key = f"{module}.{function.__qualname__}.{name}"
        if key in found:
            continue
        value = getattr(value, "_fields", value) if isinstance(value, type) else value
        is_constant = isinstance(value, int | float | tuple | np.generic | np.ndarray)
        found[key] = repr(value).encode() if is_constant else b""
        if isinstance(value, FunctionType):
            _dependencies(value, found)
    return found


class Kernel:
    """A loop over arrays that runs compiled and without the GIL.

    It is compiled once for each combination of its arguments' types. Its name in the
    cache holds a digest of its source, its callees' and their constants.

    Parameters
    ----------
    loop : function
    name : str, optional
        Tells apart the loops that one factory makes.

    Attributes
    ----------
    loop : function
        For other kernels to call.
    """

    _has_address: ClassVar[bool] = False

    def __init__(self, loop: Callable[..., Any], name: str = "") -> None:
        self.loop = inlined(loop)
        self._name = "_".join(filter(None, [loop.__name__, name]))

    def __call__(self, *args: Any) -> Any:
        return self._compiled(*args)

    @cached_property
    def _compiled(self) -> Any:
        loop = self.loop
        digest = hashlib.sha256(b"".join(_dependencies(loop, {}).values())).hexdigest()
        copy = FunctionType(loop.__code__, loop.__globals__, closure=loop.__closure__)
        module = loop.__module__.rpartition(".")[2]
        copy.__qualname__ = f"{module}.{self._name}_{digest[:12]}"
        return dispatcher(copy, has_address=self._has_address)

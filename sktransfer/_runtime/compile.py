"""How a loop becomes a kernel: compiled on first use, and cached on disk."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from inspect import getclosurevars
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

# Not fastmath=True, which would delete the tests for NaN.
OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}

# Marks a function that kernels call. Unlike njit, it keeps the caller cacheable. Inlining
# makes a kernel round alike whether it was just compiled or was read from the cache.
inlined = register_jitable(forceinline=True, **OPTIONS)


def _dependencies(function: Any, found: dict[str, bytes]) -> dict[str, bytes]:
    """Collect the source files and the constants that a function compiles from."""
    code = function.__code__
    found[function.__module__] = Path(code.co_filename).read_bytes()
    values = {name: function.__globals__.get(name) for name in code.co_names}
    for name, value in {**values, **getclosurevars(function).nonlocals}.items():
        key = f"{function.__module__}.{function.__qualname__}.{name}"
        if key in found:
            continue
        is_constant = isinstance(value, int | float | tuple | np.generic | np.ndarray)
        found[key] = repr(value).encode() if is_constant else b""
        if isinstance(value, FunctionType):
            _dependencies(value, found)
    return found


class _ForgivingCache(FunctionCache):
    """Numba's cache, in which a damaged file or a full disk only costs a compilation."""

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with suppress(Exception):  # Saving reads the index, which may be damaged too.
            super().save_overload(*args)


class Kernel:
    """A loop over arrays that runs compiled and without the GIL.

    Each precision has a cache file of its own, so that processes which compile at
    the same time cannot mix up entries. The file's name holds a digest of what the
    loop depends on, because Numba misses an edit to a callee in another file.

    Parameters
    ----------
    loop : function
        Its first argument is an array, whose dtype selects the precision.
    name : str, optional
        Tells apart the loops that one factory makes.

    Attributes
    ----------
    loop : function
        For other kernels to call.
    """

    def __init__(self, loop: Callable[..., Any], name: str = "") -> None:
        self.loop = inlined(loop)
        self._name = f"{loop.__name__}_{name}"
        self._compiled: dict[np.dtype, Callable[..., Any]] = {}

    def __call__(self, *args: Any) -> Any:
        dtype = args[0].dtype
        compiled = self._compiled.get(dtype)
        if compiled is None:
            compiled = self._compiled.setdefault(dtype, self._compile(dtype))
        return compiled(*args)

    def _compile(self, dtype: np.dtype) -> Callable[..., Any]:
        loop = self.loop
        copy = FunctionType(loop.__code__, loop.__globals__, closure=loop.__closure__)
        digest = zlib.crc32(b"".join(_dependencies(loop, {}).values()))
        copy.__qualname__ = f"{self._name}_{dtype}_{digest:x}"
        compiled: Any = numba.njit(copy, nogil=True, **OPTIONS)
        with suppress(RuntimeError):  # No folder is writable: compile in every process.
            compiled._cache = _ForgivingCache(copy)
        return compiled

"""How a loop becomes a kernel: compiled on first use, and cached on disk."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

# Not fastmath=True, which would delete the tests for NaN.
OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}

# For whatever a kernel calls. Unlike njit functions, these keep their caller cacheable.
# A real call could reach another copy of the callee, rounded otherwise, in the process
# that compiled it than in one that reads the cache.
inlined = register_jitable(forceinline=True, **OPTIONS)


@cache
def _source_digest() -> int:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    sources = (path.read_bytes() for path in paths)
    return zlib.crc32(b"".join(text for text in sources if b"_compile import" in text))


class Kernel:
    """A loop over arrays that runs compiled and without the GIL.

    Each precision has a cache file of its own, so that processes which compile at
    the same time cannot mix up entries. The file's name holds a digest of every
    module with compiled code, because Numba misses an edit to a callee in another file.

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
        copy.__qualname__ = f"{self._name}_{dtype}_{_source_digest():x}"
        try:
            return numba.njit(copy, cache=True, nogil=True, **OPTIONS)
        except RuntimeError:  # No folder is writable: compile in every process.
            return numba.njit(copy, nogil=True, **OPTIONS)

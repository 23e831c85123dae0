"""Where compiled kernels are kept: in the wheel, or in a folder on this machine.

A file's name holds a digest of all that its code depends on, the CPU included. So it is
never rewritten with other code, and any number of processes and machines can share it.
"""

import hashlib
import os
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numba

# The CPU that the wheel's kernels are compiled for, and the features that it stands for.
_COMMON_CPU = "x86-64-v3"
_COMMON_FEATURES = {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe"}


class Target(NamedTuple):
    """What LLVM makes machine code for."""

    triple: str
    cpu: str
    features: str


def _file_name(name: str, key: str, target: Target) -> str:
    digest = hashlib.sha256(repr((key, *target)).encode()).hexdigest()
    return f"{name}-{digest[:16]}.kernel"


def _folders() -> Iterator[Path]:
    """Yield the folders that may hold this machine's kernels, the preferred one first."""
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        yield Path(chosen, "sktransfer")
        return
    yield Path(__file__).parent / "__pycache__"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(home):  # It is not, for a user who has no home.
        yield Path(home, "sktransfer")


def load(name: str, key: str, target: Target) -> bytes | None:
    """Return a stored kernel that this CPU can run, unless it is missing or damaged."""
    paths: list[Any] = [folder / _file_name(name, key, target) for folder in _folders()]
    if set(target.features.split(",")) >= _COMMON_FEATURES:
        common = _file_name(name, key, Target(target.triple, _COMMON_CPU, ""))
        # The wheel's comes first, so that rounding does not depend on what was cached.
        shipped = files(__package__) / "compiled" / common
        paths = [shipped, *paths, *(folder / common for folder in _folders())]
    for path in paths:
        with suppress(OSError, zlib.error):
            return zlib.decompress(path.read_bytes())  # This verifies a checksum.
    return None


def save(name: str, key: str, target: Target, kernel: bytes) -> None:
    """Store a kernel in the first folder that takes it, if any does."""
    for folder in _folders():
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(zlib.compress(kernel, 1))
            partial.replace(folder / _file_name(name, key, target))
            return
        except OSError:
            with suppress(OSError):
                partial.unlink()


@cache
def announce_compilation() -> None:
    """Say why nothing seems to happen, once in a process."""
    with suppress(OSError, ValueError):  # Standard error may be closed.
        print(
            "sktransfer: compiling for this machine. Later runs will reuse the result.",
            file=sys.stderr,
            flush=True,
        )

"""The cache of kernels on disk, shown on one small kernel."""

import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numba
import numpy as np
import pytest

import sktransfer
from sktransfer._runtime import cache, jit

FILES = {
    "callee": """
from sktransfer._runtime.compile import inlined

@inlined
def step(x):
    return x + 1
""",
    "caller": """
from callee import step
from sktransfer._runtime.compile import Kernel

@Kernel
def first(values):
    return step(values[0])
""",
}
PROGRAM = "import numpy, caller, sktransfer as s; print(caller.first(numpy.ones(1)), s.__file__)"
NATIVE = cache.Target(
    "x86_64-linux", "znver3", "+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Give an empty cache, and put the small kernel's modules on the path."""
    for name, source in FILES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()
    yield tmp_path / "cache" / "sktransfer"
    monkeypatch.undo()
    numba.config.reload_config()


@pytest.fixture
def run(folder, monkeypatch):
    """Give a function that imports the kernel anew, and tells if calling it compiled."""
    notices = []
    monkeypatch.setattr(cache, "announce_compilation", lambda: notices.append(1))

    def run(dtype=float):
        notices.clear()
        result = importlib.import_module("caller").first(np.ones(1, dtype))
        for name in FILES:
            del sys.modules[name]
        return result, bool(notices)

    return run


def test_each_signature_is_compiled_once(run):
    assert [run(), run(), run(int), run(int)] == [(2, True), (2, False)] * 2


def test_an_edit_to_a_callee_in_another_file_is_seen(run, tmp_path):
    assert run() == (2, True)
    (tmp_path / "callee.py").write_text(FILES["callee"].replace("+ 1", "+ 10"))
    assert run() == (11, True)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:50], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]]
)
def test_a_damaged_file_is_replaced(run, folder, damage):
    run()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(2, True), (2, False)]


def test_a_kernel_runs_where_no_folder_can_be_made(run, folder):
    folder.parent.touch()  # A file in the way stops even root, whom permissions would not.
    assert [run(), run()] == [(2, True)] * 2


def test_a_full_disk_leaves_nothing_behind_and_is_still_read(run, folder, monkeypatch):
    def write_part(path, _):
        path.touch()
        raise OSError("No space left on device")

    run()
    monkeypatch.setattr(Path, "write_bytes", write_part)
    assert [run(), run(int)] == [(2, False), (2, True)]
    assert len(list(folder.iterdir())) == 1


def test_another_version_of_numba_compiles_its_own(run, monkeypatch):
    run()
    monkeypatch.setattr(jit.numba, "__version__", "0.0")
    assert run() == (2, True)


@pytest.mark.parametrize("field", cache.Target._fields)
def test_machines_that_share_a_folder_keep_to_their_own_code(folder, field):
    other = NATIVE._replace(**{field: "other"})
    cache.save("loop", "key", NATIVE, b"ours")
    assert cache.load("loop", "key", other) is None
    cache.save("loop", "key", other, b"theirs")
    assert cache.load("loop", "key", NATIVE) == b"ours"


def test_the_wheels_code_is_used_only_where_it_can_run(folder, monkeypatch):
    cache.save("loop", "key", cache.Target(NATIVE.triple, "x86-64-v3", ""), b"common")
    cache.save("native", "key", NATIVE, b"native")
    assert cache.load("loop", "key", NATIVE) == b"common"  # As in a portable image.
    folder.rename(folder.with_name("compiled"))
    monkeypatch.setattr(cache, "files", lambda _: folder.parent)
    assert cache.load("loop", "key", NATIVE._replace(cpu="haswell")) == b"common"
    assert cache.load("loop", "other key", NATIVE) is None
    assert cache.load("native", "key", NATIVE) is None
    older = NATIVE._replace(features=NATIVE.features.replace("+avx2", "-avx2"))
    assert cache.load("loop", "key", older) is None
    assert cache.load("loop", "key", NATIVE._replace(triple="x86_64-windows")) is None


def test_from_a_zip_processes_compile_at_once_say_so_and_cache(tmp_path):
    package = Path(sktransfer.__file__).parent
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in package.rglob("*.py"):
            archive.write(path, path.relative_to(package.parent))
        for name, source in FILES.items():
            archive.writestr(f"{name}.py", source)
    own = {
        "PYTHONPATH": "all.zip",
        "XDG_CACHE_HOME": str(tmp_path),
        "NUMBA_CACHE_DIR": "",
    }

    def at_once(count):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", PROGRAM]
        started = [
            subprocess.Popen(command, cwd=tmp_path, env=os.environ | own, **options)
            for _ in range(count)
        ]
        printed, errors = zip(*(one.communicate() for one in started), strict=True)
        assert all(line.startswith("2.0 ") and "all.zip" in line for line in printed)
        return set(errors)

    (notice,) = at_once(2) - {""}
    assert notice.startswith("sktransfer: compiling")
    assert notice.count("\n") == 1
    assert at_once(1) == {""}
    assert len(list((tmp_path / "sktransfer").iterdir())) == 1  # Importing adds none.

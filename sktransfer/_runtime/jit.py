"""The only user of Numba's private parts, which is why its version has an upper bound.

Numba optimises each function that a kernel calls, turns it into machine code, and then
does both again in every caller. Here a callee stays LLVM IR until its kernel is linked.
"""

import gc
import pickle
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core import codegen, compiler, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, overload

from . import cache

# Not fastmath=True, which would delete the tests for NaN.
FAST_MATH = ("contract", "reassoc", "nsz", "arcp")
# Inlining makes a kernel round alike whether it was just compiled or read from the cache.
OPTIONS: Any = {
    "fastmath": set(FAST_MATH),
    "error_model": "numpy",
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_NUMBA: Any = numba  # Its type stubs leave out the private parts.


class _Library(codegen.JITCodeLibrary):
    """LLVM code that becomes machine code only if Python can call it."""

    _is_callee = True

    def _optimize_functions(self, module: Any) -> None:
        if any(one.name.startswith("_ZN7cpython") for one in module.functions):
            self._is_callee = False
        # The linked kernel is optimised in full, so here it is enough to shrink the code.
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        if not self._is_callee:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_callee:
            self._finalized = True
        else:
            super()._finalize_final_module()

    @property
    def codegen(self) -> Any:
        # Without machine code there is no variable to hold the function's environment.
        if self._finalized and self._is_callee:
            return SimpleNamespace(set_env=lambda *_: None)
        return self._codegen


class _Compiler(compiler.Compiler):
    """Numba's compiler, for a kernel that Python calls."""

    has_address = False

    def define_pipelines(self) -> Any:
        # Numba compiles a callee anew for each set of its caller's flags. It has noted
        # ours by now, so they can change without making the kernel a new kind of caller.
        flags = self.state.flags
        flags.forceinline = flags.no_cpython_wrapper = False
        flags.release_gil, flags.no_cfunc_wrapper = True, not self.has_address
        return super().define_pipelines()

    def compile_extra(self, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        generator._library_class = _Library  # Numba's lock keeps other threads out.
        # Collecting garbage among the compiler's many objects takes a fifth of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            del generator._library_class
            if was_collecting:
                gc.enable()


class _AddressedCompiler(_Compiler):
    has_address = True


def _describe(kind: Any) -> Any:
    """Return a Numba type's name, with the fields of the named tuples in it."""
    if isinstance(kind, tuple | _NUMBA.types.BaseTuple):
        named = getattr(kind, "instance_class", None), getattr(kind, "fields", ())
        return named, [_describe(item) for item in kind]
    return str(kind)


class _Cache(NullCache):
    """Keeps a kernel's machine code in `cache`, in a file for each signature and CPU."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _key(self, signature: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        settings = FAST_MATH, int(_NUMBA.config.OPT), bool(_NUMBA.config.BOUNDSCHECK)
        return repr((_describe(signature), versions, settings))

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Its allocator; the rest of Numba is slow to load.
        target = cache.Target(*context.codegen().magic_tuple())
        if stored := cache.load(self._name, self._key(signature), target):
            return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        cache.announce_compilation()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        target = cache.Target(*result.codegen.magic_tuple())
        stored = serialize.dumps(result._reduce())
        cache.save(self._name, self._key(signature), target, stored)


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a function that kernels call. To Python it stays as it is."""
    overload(function, jit_options=OPTIONS, strict=False)(lambda *_, **__: function)
    return function


def in_llvm(function: Any, signature: Any = lambda x: x(x)) -> Callable[..., None]:
    """Decorate ``generate(builder, *values)``, which kernels use in place of `function`.

    `signature` takes the arguments' types, and gives ``result(*types_to_cast_them_to)``.
    """

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return signature(*args)

    def register(generate: Callable[..., Any]) -> None:
        lower = lower_builtin(function, numba.types.VarArg(numba.types.Any))
        lower(lambda _, builder, __, values: generate(builder, *values))

    return register


def dispatcher(loop: Callable[..., Any], *, has_address: bool) -> Any:
    """Return a loop that is compiled when it is called, and cached under its own name."""
    pipeline = _AddressedCompiler if has_address else _Compiler
    compiled: Any = numba.njit(loop, pipeline_class=pipeline, **OPTIONS)
    compiled._cache = _Cache(loop.__qualname__)
    return compiled


def entry_point(compiled: Any, arguments: tuple[Any, ...]) -> int:
    """Return the address of a dispatcher's loop, for some types."""
    compiled.compile(arguments)
    result = compiled.overloads[arguments]
    name = result.fndesc.llvm_cfunc_wrapper_name
    return int(result.library.get_pointer_to_function(name))

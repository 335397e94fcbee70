"""Python's C interface, as compiled code sees it.

Its functions need not be visible to the linker, and code on disk cannot hold their addresses. So
each module has a table of them, which is filled when it is loaded.
"""

import ctypes
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from upsweep._backends.cpu import jit
from upsweep._codegen.llvm.builder import POINTER, Function, Module, Type, Val

T = TypeVar("T")

_METH_FASTCALL = 0x80
_TABLE = "imports"


def python_functions(names: str) -> dict[str, int]:
    functions = {name: getattr(ctypes.pythonapi, name) for name in names.split()}
    return {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, f in functions.items()}


class Imports:
    """The addresses that a module takes from the process, by name."""

    def __init__(self, addresses: Mapping[str, int]) -> None:
        self._addresses = addresses

    def address(self, fn: Function, name: str) -> Val:
        count = len(self._addresses)
        fn.module.parts[_TABLE] = f"@{_TABLE} = global [{count} x ptr] zeroinitializer, align 8"
        table = fn.constant(f"@{_TABLE}", POINTER)
        return (table + 8 * list(self._addresses).index(name)).load(POINTER)

    def call(self, fn: Function, result: Type, name: str, *arguments: Val) -> Val:
        return fn.call(result, self.address(fn, name), *arguments)

    def loaded(self, key: Any, define: Callable[[], Module]) -> jit.Code:
        """The module, which stays for the rest of the process."""
        code = immortal(jit.Code(key, lambda: str(define())))
        table = (ctypes.c_void_p * len(self._addresses)).from_address(code.address(_TABLE))
        table[:] = list(self._addresses.values())
        return code


def immortal(thing: T) -> T:
    """The object, kept for good: workers, built-ins and XLA's handlers outlive their modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def method(code: jit.Code, name: str, bound: object) -> Callable[..., Any]:
    """A built-in function, of code that takes the bound object, its arguments and their count."""
    definition = immortal(_MethodDef(name.encode(), code.address(name), _METH_FASTCALL, None))
    function: Callable[..., Any] = _new_function(definition, bound, None)
    return function

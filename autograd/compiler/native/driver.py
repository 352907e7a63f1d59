"""The one function that Python calls. It walks a table of kernel calls, so a long program needs no more code.

A table has the number of floats among the Python arguments, which come before the arrays, and the most pointers
that a kernel takes. Each call then has a kernel's address, length, parts and number of pointers, and for each pointer
an argument, counted from 1, and an offset into it. Argument 0 is the address 0. A kernel at 0 ends the table.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from . import FLAGS, PAYLOAD, PLAIN, machine, threads
from .ir import INDEX, INT32, POINTER, Function, Value, Variable

_NOT_PLAIN = 2  # the status if an array is not in C order, and so nothing has run
_FASTCALL = 0x80


def _define(module: dict[str, str]) -> None:
    def give(status: Value) -> Value:
        return f.call("PyLong_FromLongLong", INDEX, status)

    f = Function(module, "run", POINTER, POINTER, INDEX)
    owner, objects, count = f.parameters
    table = f.call("PyTuple_GetItem", POINTER, owner, f.constant(0)).at(PAYLOAD).load(POINTER)
    floats, most = (table.at(k, 8).load(INDEX) for k in range(2))
    bases, pointers = (f.emit(f"alloca ptr, {n}", POINTER) for n in (count + 1, most))
    bases.store(f.constant(0))
    with f.loop(count) as k:
        thing, base = objects.at(k, 8).load(POINTER), bases.at(k + 1, 8)
        base.store(thing.at(PAYLOAD))
        with f.when(k >= floats):
            with f.when((thing.at(FLAGS).load(INT32) & PLAIN).differs(PLAIN)):
                f.leave(give(f.constant(_NOT_PLAIN)))
            base.store(thing.at(PAYLOAD).load(POINTER))

    thread = f.call("PyEval_SaveThread", POINTER)
    row, status = Variable(table.at(2, 8)), Variable(f.constant(0))
    with f.repeat(lambda: status.get().equals(0) & row.get().load(INDEX).differs(0)):
        length, parts, taken = (row.get().at(k, 8).load(INDEX) for k in (1, 2, 3))
        with f.loop(taken) as k:
            argument, offset = (row.get().at(k, 16).at(j, 8).load(INDEX) for j in (4, 5))
            pointers.at(k, 8).store(bases.at(argument, 8).load(POINTER).at(offset))
        with f.when(parts.equals(1)):
            status.set(f.call(row.get().load(POINTER), INDEX, pointers, length, f.constant(0)))
        with f.when(parts > 1):
            status.set(f.call("deltagrad_launch", INDEX, row.get().load(POINTER), pointers, length, parts))
        row.set(row.get().at(taken + 2, 16))
    f.call("PyEval_RestoreThread", INT32, thread)
    f.finish(give(status.get()))


def module() -> dict[str, str]:
    module = {
        "name": '@name = constant [8 x i8] c"kernels\\00"',
        "method": f"@method = global {{ptr, ptr, i32, ptr}} {{ptr @name, ptr @run, i32 {_FASTCALL}, ptr null}}",
    }
    threads.define(module)
    _define(module)
    return module


@cache
def start() -> int:
    """Compile the driver and the pool of threads. Gives the address of the driver's PyMethodDef."""
    _, (method, pool) = machine.load(module(), ["method", "pool"], export="deltagrad_launch")
    threads.reset(pool)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(threads.reset, pool))
    return method


def function(table: Any, *kept_alive: Any) -> Callable[..., int]:
    """A built-in function that runs the table, and gives 0 if all went well. ctypes would take ten times as long."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    run: Callable[..., int] = signature(("PyCFunction_NewEx", ctypes.pythonapi))(start(), (table, *kept_alive), None)
    return run


def recover(status: int, run: Callable[..., int], *args: Any) -> None:
    """Run again on copies in C order, if that was all that was wrong."""
    if status != _NOT_PLAIN or run(*(x if isinstance(x, float) else np.require(x, None, ["C", "A"]) for x in args)):
        raise ValueError("an input fails a check")

"""The machine code that Python calls. It walks a table of kernel calls, so a long program needs no more code.

A table starts with the number of floats among the Python arguments, which come before the arrays, the most pointers
that a kernel takes, whether to release the GIL, and whether to use threads. Each call then has a kernel's address,
length, parts and number of pointers, and for each pointer an argument, counted from 1, and an offset into it.
Argument 0 stands for the address 0, and a kernel at 0 ends the table.
"""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from sys import getrefcount
from typing import Any

import numpy as np

from . import FLAGS, PAYLOAD, PLAIN, machine, threads
from .ir import INDEX, INT32, POINTER, Function, Value, Variable

_NOT_PLAIN = 2  # the status if an array is not in C order, and so nothing has run
_FASTCALL = 0x80


def _method(module: dict[str, str], name: str) -> Function:
    """A function of (self, arguments, count) with a PyMethodDef. A call through ctypes would take ten times as long."""
    module[f"{name}.name"] = f'@{name}.name = constant [{len(name) + 1} x i8] c"{name}\\00"'
    fields = f"ptr @{name}.name, ptr @{name}, i32 {_FASTCALL}, ptr null"
    module[f"{name}.method"] = f"@{name}.method = global {{ptr, ptr, i32, ptr}} {{{fields}}}"
    return Function(module, name, POINTER, POINTER, INDEX)


def _to_python(x: Value) -> Value:
    return x.f.call("PyLong_FromLongLong", INDEX, x)


def _define_run(f: Function) -> None:
    (owner, objects, count), zero = f.parameters, f.constant(0)
    table = f.call("PyTuple_GetItem", POINTER, owner, zero).at(PAYLOAD).load(POINTER)
    floats, most, release, threaded = (table.at(k, 8).load(INDEX) for k in range(4))
    thread, row, status = Variable(owner), Variable(table.at(4, 8)), Variable(zero)
    bases, pointers = (f.emit(f"alloca ptr, {n}", POINTER) for n in (count + 1, most))
    bases.store(zero)
    with f.loop(count) as k:
        thing, base = objects.at(k, 8).load(POINTER), bases.at(k + 1, 8)
        base.store(thing.at(PAYLOAD))
        with f.when(k >= floats):
            with f.when((thing.at(FLAGS).load(INT32) & PLAIN).differs(PLAIN)):
                f.leave(_to_python(f.constant(_NOT_PLAIN)))
            base.store(thing.at(PAYLOAD).load(POINTER))

    with f.when(release > 0):
        thread.set(f.call("PyEval_SaveThread", POINTER))
    with f.repeat(lambda: status.get().equals(0) & row.get().load(INDEX).differs(0)):
        call = row.get()
        kernel, (length, parts, taken) = call.load(POINTER), (call.at(k, 8).load(INDEX) for k in (1, 2, 3))
        with f.loop(taken) as k:
            argument, offset = (call.at(k, 16).at(j, 8).load(INDEX) for j in (4, 5))
            pointers.at(k, 8).store(bases.at(argument, 8).load(POINTER).at(offset))
        with f.when(parts.equals(1)):
            status.set(f.call(kernel, INDEX, pointers, length, zero))
        with f.when(parts > 1):
            status.set(f.call("deltagrad_launch", INDEX, kernel, pointers, length, parts, threaded))
        row.set(call.at(taken + 2, 16))
    with f.when(release > 0):
        f.call("PyEval_RestoreThread", INT32, thread.get())
    with f.when(status.get() > 0), f.when(f.call("PyErr_Occurred", INDEX) > 0):  # as by Ctrl-C
        f.leave(zero)
    f.finish(_to_python(status.get()))


def _define_references(f: Function) -> None:
    """`sum(map(self, arguments))`, where `self` is sys.getrefcount, in a quarter of the instructions."""
    (owner, objects, count), total = f.parameters, Variable(f.constant(0))
    counter = f.call("PyCFunction_GetFunction", POINTER, owner)
    with f.when(count > 0), f.loop(count) as k:
        number = f.call(counter, POINTER, owner, objects.at(k, 8).load(POINTER))
        total.set(total.get() + f.call("PyLong_AsLongLong", INDEX, number))
        f.call("Py_DecRef", INT32, number)
    f.finish(_to_python(total.get()))


def module() -> dict[str, str]:
    module: dict[str, str] = {}
    threads.define(module)
    _define_run(_method(module, "run"))
    _define_references(_method(module, "references"))
    return module


_, (_RUN, _REFERENCES, _POOL) = machine.load(module(), ["run.method", "references.method", "pool"], "deltagrad_launch")
threads.reset(_POOL)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(threads.reset, _POOL))

_signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
_built_in: Callable[..., Callable[..., int]] = _signature(("PyCFunction_NewEx", ctypes.pythonapi))
references = _built_in(_REFERENCES, getrefcount, None)


def function(table: Any, *kept_alive: Any) -> Callable[..., int]:
    """A built-in function that runs the table, and gives 0 if all went well."""
    return _built_in(_RUN, (table, *kept_alive), None)


def recover(status: int, run: Callable[..., int], *args: Any) -> None:
    """Run again on copies in C order, if that was all that was wrong."""
    if status != _NOT_PLAIN or run(*(x if isinstance(x, float) else np.require(x, None, ["C", "A"]) for x in args)):
        raise ValueError("an input fails a check")

"""Machine code that shares the parts of a kernel among threads.

The caller takes parts from the front and helpers take them from the back, so on two cores each keeps to the same
half of the data. No part waits for a particular thread: if no helper comes, the caller does them all. Whoever
waits gives way to other processes, and a helper that finds no work for a moment goes to sleep.
"""

import ctypes
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from . import machine
from .ir import INDEX, INT32, POINTER, Function, Value, Variable

_MOST_THREADS = 16
_POLLS_BEFORE_SLEEP = 500  # each is a system call, of a few tenths of a microsecond
_SPINS_BEFORE_GIVING_WAY = 2000  # by the caller, whose wait for a helper's last part is usually short
_GIVE_WAY = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # of its versions 2 and 1

_JOB = ("kernel", "pointers", "length", "unclaimed", "back", "unfinished", "failed")
_FIELDS = (*_JOB, "taken", "helpers", "started", "bell", "rung")


def _quota() -> int:
    """How many cores' worth of time a container may use."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            allowed, period = (int(word) for name in names for word in (_CGROUP / name).read_text().split())
            if allowed > 0:
                return math.ceil(allowed / period)
    return sys.maxsize


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, _quota(), int(asked) if asked.isdecimal() and int(asked) else _MOST_THREADS)


def reset(address: int) -> None:
    """Make the pool at this address an idle one with no threads yet, as a new or forked process needs."""
    pool = (ctypes.c_int64 * len(_FIELDS)).from_address(address)
    bell = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    first = {"helpers": thread_count() - 1, "bell": bell, "rung": 1}
    pool[:] = [first.get(name, 0) for name in _FIELDS]


class _Pool(Function):
    """A function with atomic access to the fields of the pool."""

    def field(self, name: str) -> Value:
        return Value(self, "@pool", POINTER).at(_FIELDS.index(name), 8)

    def read(self, name: str) -> Value:
        return self.emit(f"load atomic i64, {self.field(name)} acquire, align 8", INDEX)

    def address(self, name: str) -> Value:
        return self.read(name).view(POINTER, "inttoptr")

    def write(self, **fields: Value) -> None:
        for name, x in fields.items():
            self.lines.append(f"store atomic {x}, {self.field(name)} release, align 8")

    def change(self, name: str, action: str, x: Value | int) -> Value:
        """Gives the old value."""
        x = self.constant(x) if isinstance(x, int) else x
        return self.emit(f"atomicrmw {action} {self.field(name)}, {x} acq_rel", INDEX)

    def pause(self) -> None:
        if machine.host().triple.startswith("x86"):  # leaves more of the core to its other thread
            self.lines.append("call void @llvm.x86.sse2.pause()")

    def ring(self) -> None:
        """Wake one helper. The bell is a lock, which is open just while `rung` is set."""
        with self.when(self.change("rung", "xchg", 1).equals(0)):
            self.call("PyThread_release_lock", INT32, self.address("bell"))

    def do(self, part: Value) -> None:
        status = self.call(self.address("kernel"), INDEX, self.address("pointers"), self.read("length"), part)
        self.change("failed", "or", status)
        self.change("unfinished", "sub", 1)


def define(module: dict[str, str]) -> None:
    """The pool, and `deltagrad_launch(kernel, pointers, length, parts, threaded)`, which gives 1 if a part does."""
    module["pool"] = f"@pool = global [{len(_FIELDS)} x i64] zeroinitializer, align 128"

    f = _Pool(module, "help", POINTER)
    zero = f.constant(0)
    polls = Variable(zero)
    with f.repeat(lambda: polls.get() >= 0):
        with f.when(f.read("unclaimed") > 0), f.when(f.change("unclaimed", "sub", 1) > 0):
            f.do(f.change("back", "sub", 1) - 1)
            polls.set(zero)
        f.call(_GIVE_WAY, INT32)  # between parts too, so that it seldom loses its core while the caller waits for one
        polls.set(polls.get() + 1)
        with f.when(polls.get() > _POLLS_BEFORE_SLEEP):
            f.call("PyThread_acquire_lock", INT32, f.address("bell"), f.constant(1, INT32))
            f.write(rung=zero)
            polls.set(zero)
            with f.when((f.read("unclaimed") > 1) & (f.read("helpers") > 1)):
                f.ring()
    f.finish()

    f = _Pool(module, "deltagrad_launch", POINTER, POINTER, INDEX, INDEX, INDEX)
    (kernel, pointers, length, parts, threaded), zero = f.parameters, f.constant(0)
    with f.when((threaded > 0) & (parts > 1) & (f.read("helpers") > 0)), f.when(f.change("taken", "xchg", 1).equals(0)):
        with f.repeat(lambda: f.read("started") < f.read("helpers")):
            f.call("PyThread_start_new_thread", INT32, Value(f, "@help", POINTER), pointers)
            f.change("started", "add", 1)
        f.write(kernel=kernel.view(INDEX, "ptrtoint"), pointers=pointers.view(INDEX, "ptrtoint"), length=length)
        f.write(failed=zero, back=parts, unfinished=parts, unclaimed=parts)  # the last of these starts the job
        f.ring()
        front = Variable(zero)
        with f.repeat(lambda: f.change("unclaimed", "sub", 1) > 0):
            f.do(front.get())
            front.set(front.get() + 1)
        spins = Variable(zero)
        with f.repeat(lambda: f.read("unfinished") > 0):
            f.pause()
            spins.set(spins.get() + 1)
            with f.when(spins.get() > _SPINS_BEFORE_GIVING_WAY):
                f.call(_GIVE_WAY, INT32)
        failed = f.read("failed")
        f.write(taken=zero)
        f.leave(failed)
    with f.loop(parts) as part:  # alone, as when another caller has the helpers
        f.fail_if(f.call(kernel, INDEX, pointers, length, part).differs(0))
    f.finish()

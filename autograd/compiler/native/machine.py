"""Kernels to machine code, through a disk cache. A process that finds them all there never imports Numba."""

import contextlib
import ctypes
import hashlib
import os
import threading
import uuid
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from platformdirs import user_cache_path

from .loops import Kernel

_lock = threading.RLock()  # LLVM is not safe for threads
_HEADER = object.__basicsize__  # an ndarray's data pointer, and a float's value, come right after it

# Where a kernel's pointer comes from: a path of positions through nested tuples to an ndarray or a
# Python float, whether it is a float, and an offset in bytes.
Address = tuple[tuple[int, ...], bool, int]


@cache
def cpu() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target(opt: int) -> Any:
    name, features = cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=opt, jit=True)


@cache
def _toolchain() -> bytes:
    """All that a kernel's machine code depends on besides its source."""
    generators = b"".join(
        Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("fastmath", "products", "machine")
    )
    return repr((version("numba"), version("llvmlite"), llvm.get_process_triple(), cpu())).encode() + generators


def symbol(kernel: Kernel) -> str:
    return "kernel_" + hashlib.sha256(_toolchain() + kernel.source.encode()).hexdigest()[:32]


def _from_numba(source: str) -> tuple[Any, str]:
    import numba
    from numba.core.compiler import Compiler

    from .fastmath import FUNCTIONS

    class NoAliases(Compiler):  # type: ignore[misc]
        """No kernel writes to a buffer that it also gets by another pointer, and knowing so lets LLVM vectorise."""

        def define_pipelines(self) -> Any:
            self.state.flags.noalias = True
            return super().define_pipelines()

    pointers = {
        name: numba.types.CPointer(numba.from_dtype(np.dtype(name)))
        for name in {np.dtype(c).name for c in "bhiqBHIQfd"}
    }
    namespace = {"np": np, **FUNCTIONS, **pointers}
    exec(source, namespace)
    function = namespace["kernel"]
    compiled = numba.cfunc(
        numba.int32(*function.__annotations__.values()),
        pipeline_class=NoAliases,
        error_model="numpy",
        fastmath={"reassoc"} if "total" in source else False,
        _nrt=False,
    )(function)
    return llvm.parse_assembly(compiled.inspect_llvm()), compiled.native_name


def _from_builder(kernel: Kernel, target: Any) -> tuple[Any, str]:
    module = llvm.parse_assembly(kernel.build())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(2)))
    return module, "kernel"


def _compile(kernel: Kernel, name: str) -> tuple[bytes, bool]:
    """An object file, and whether it can run in a process that has not imported Numba."""
    target = _target(opt=2)
    module, entry = _from_builder(kernel, target) if kernel.build else _from_numba(kernel.source)
    needs = [f.name for f in module.functions if f.is_declaration]
    for thing in (*module.functions, *module.global_variables):
        if thing.name == entry:
            thing.name = name
        elif not thing.is_declaration:
            thing.linkage = "internal"
    return target.emit_object(module), not any(need.startswith(("numba", "NRT", "Py", "_Z")) for need in needs)


@lru_cache(maxsize=2048)
def _slot(name: str) -> list[bytes]:
    """Holds the machine code of the kernels in recent use."""
    return []


def _object_file(kernel: Kernel, name: str) -> bytes:
    if slot := _slot(name):
        return slot[0]
    folder = Path(os.environ.get("DELTAGRAD_CACHE") or user_cache_path("deltagrad"))
    with contextlib.suppress(OSError):
        content = (folder / name).read_bytes()
        if content[:32] == hashlib.sha256(name.encode() + content[32:]).digest():
            slot.append(content[32:])
            return slot[0]
    code, portable = _compile(kernel, name)
    slot.append(code)
    if portable:
        with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = folder / f"{name}.{uuid.uuid4().hex}"
            draft.write_bytes(hashlib.sha256(name.encode() + code).digest() + code)
            draft.replace(folder / name)
    return code


def _driver(title: str, calls: Sequence[tuple[str, Sequence[Address]]]) -> list[str]:
    """LLVM source of a function that calls kernels in turn, finding their buffers in a tuple."""
    lines = [f"define i32 @{title}(ptr %root) {{"]

    def step(pointer: str, offset: int, load: bool) -> str:
        name = f"%v{len(lines)}"
        lines.append(f"{name} = getelementptr i8, ptr {pointer}, i64 {offset}")
        if load:
            lines.append(f"{name}.loaded = load ptr, ptr {name}")
        return f"{name}.loaded" if load else name

    for k, (name, addresses) in enumerate(calls):
        pointers = []
        for path, is_float, offset in addresses:
            thing = "%root"
            for position in path:
                thing = step(thing, tuple.__basicsize__ + position * tuple.__itemsize__, True)
            data = step(thing, _HEADER, not is_float)
            pointers.append(f"ptr {step(data, offset, False) if offset else data}")
        lines += [  # a block for each call, as LLVM's time grows with the square of a block's length
            f"%status{k} = call i32 @{name}({', '.join(pointers)})",
            f"%fine{k} = icmp eq i32 %status{k}, 0",
            f"br i1 %fine{k}, label %after{k}, label %failed",
            f"after{k}:",
        ]
    return [*lines, "ret i32 0", "failed:", "ret i32 1", "}"]


def link(runs: Sequence[Sequence[tuple[Kernel, Sequence[Address]]]]) -> list[Any]:
    """For each run of kernels, one function of a tuple of buffers that gives 0 unless a check failed."""
    kernels = {kernel.source: kernel for run in runs for kernel, _ in run}
    names = {source: symbol(kernel) for source, kernel in kernels.items()}
    lines = [f"declare i32 @{names[s]}({', '.join(['ptr'] * len(kernel.pointers))})" for s, kernel in kernels.items()]
    for k, run in enumerate(runs):
        lines += _driver(f"run{k}", [(names[kernel.source], addresses) for kernel, addresses in run])
    with _lock:
        objects = [_object_file(kernel, names[source]) for source, kernel in kernels.items()]
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("\n".join(lines)), _target(opt=0))
        for code in objects:
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object)
        functions: list[Any] = [signature(engine.get_function_address(f"run{k}")) for k in range(len(runs))]
    for function in functions:
        function.engine = engine  # the machine code is freed with the program
    return functions

"""The processor, and LLVM's way from text to its machine code."""

from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from . import LOCKS

CACHE_LINE = 64  # bytes
_OPTIMISATION = 1  # of LLVM's code generator. Kernels come vectorised and tiled, so little else is left to do.

# LLVM is not safe for threads. This is llvmlite's own lock, which it also takes to free a program in any thread.
_lock = llvm.ffi.lib._lock._lock  # noqa: SLF001
LOCKS.append(_lock)
llvm.check_jit_execution()  # an OSError if the system forbids new machine code


class Processor(NamedTuple):
    triple: str
    name: str
    features: str


@cache
def host() -> Processor:
    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def registers() -> tuple[int, int]:
    """The bytes in a vector register, and how many there are."""
    triple, _, features = host()
    if "+avx512f" in features:
        return 64, 32
    return 32 if "+avx" in features else 16, 16 if triple.startswith("x86") else 32


def prepare(text: str, processor: Processor) -> tuple[Any, Any]:
    """The module, with its variables in registers, and the code generator for it."""
    target = llvm.Target.from_triple(processor.triple).create_target_machine(
        processor.name, processor.features, _OPTIMISATION, jit=True
    )
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(1)))
    return module, target


def load(module: dict[str, str], names: list[str], export: str | None = None) -> tuple[Any, list[int]]:
    """The owner of the machine code, which frees it when it goes, and the addresses of these names."""
    with _lock:
        engine = llvm.create_mcjit_compiler(*prepare("\n".join(module.values()), host()))
        engine.finalize_object()
        if export:  # for other modules to call, as long as the process lives
            llvm.add_symbol(export, engine.get_function_address(export))
        addresses = [engine.get_global_value_address(name) for name in names]
        if export:
            engine.detach()
        return engine, addresses

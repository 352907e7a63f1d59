"""The user's lines and argument names, for messages and generated source."""

import inspect
import linecache
import opcode
import re
import sys
from collections.abc import Callable, Iterable
from traceback import walk_stack
from types import FrameType
from typing import Any

OUR_PACKAGES = frozenset({"autograd", "nn"})
_NOT_THE_USERS = OUR_PACKAGES | {"numpy", "scipy", "contextlib"}

USE_DENSE = "Use a dense matrix, A.toarray()"
USE_PRIMITIVE = "Build it from NumPy's functions, or give it a derivative with autograd.primitive"
_CURES = {
    "scipy.sparse": USE_DENSE,
    "scipy.integrate": "Write a fixed-step loop, such as Runge-Kutta, or use np.trapezoid for an integral",
}
_IN_OUR_SCIPY = (  # which lies above this layer, and may not be loaded
    r"special.(logsumexp|(log_)?softmax|polygamma|multigammaln)|stats.(multivariate_normal|dirichlet)(.(log)?pdf)?"
    r"|linalg.(expm|sqrtm|solve(_triangular)?|cho(lesky|_factor|_solve)|lstsq|p?inv|qr|det|norm|svd(vals)?|eig(vals)?h?)"
    r"|stats.((log)?norm|t|(half)?cauchy|laplace|logistic|uniform|expon|gamma|chi2|beta|weibull_min|bernoulli|n?binom"
    r"|poisson).(log)?(pdf|pmf|cdf|sf)"
)
_CURES_BY_NAME = {
    rf"scipy.({_IN_OUR_SCIPY})": "Import it from autograd.scipy",
    r"scipy.optimize.(minimize|basinhopping)": "Pass it value_and_grad(f) with jac=True, and start from an ndarray",
    r"scipy.optimize.*": "Solve with detach() on the parameters, and then take one Newton step with the Tensors",
    r".*": USE_PRIMITIVE,
}


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def user_position() -> tuple[str, int]:
    """The file and line of the innermost frame that is not ours, NumPy's or SciPy's."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and package_of(frame.f_globals.get("__name__")) in _NOT_THE_USERS:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def is_assigning(frame: FrameType) -> bool:
    """Whether a frame is at a statement `x[i] = v` of its own, and not in a call of compiled code."""
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]] in ("STORE_SUBSCR", "STORE_SLICE")


def cure_for_library(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """What to do instead, if the frames lead into a library that we cannot follow before they reach a transform."""
    for frame, _ in frames:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith("autograd.transforms"):
            break
        if cure := _CURES.get(".".join(module.split(".")[:2])):
            return cure
    return None


def scipy_caller() -> str | None:
    """The function of SciPy's that the user called, if that is what is running."""
    name, frame = None, sys._getframe(1)
    while frame.f_back and package_of(module := frame.f_globals.get("__name__") or "") in _NOT_THE_USERS:
        if package_of(module) == "scipy":
            code, names = frame.f_code, frame.f_locals
            decorated = [f for f in map(names.get, code.co_freevars) if inspect.isfunction(f)]
            if decorated and "<locals>" in code.co_qualname:
                module, code = decorated[0].__module__ or module, inspect.unwrap(decorated[0]).__code__
            owner = getattr(names.get("self"), "dist", names.get("self"))  # a frozen distribution has a `dist`
            name = f"{owner.__class__.__name__}.{code.co_name}" if "self" in names else code.co_qualname
            name = ".".join([*module.split(".")[:2], re.sub(r"_(gen|frozen)\b|\.__(init|call)__", "", name)])
        elif name and module.startswith("autograd.scipy"):
            name = f"autograd.{name.removeprefix('autograd.')}"
        frame = frame.f_back
    return name


def refusal_in_scipy() -> str | None:
    """The whole message for a gradient that is about to be lost, if SciPy is the cause."""
    name, cure = scipy_caller(), cure_for_library(walk_stack(None))
    if name and not cure:
        cure = next(cure for names, cure in _CURES_BY_NAME.items() if re.fullmatch(names, name))
    return cure and f"{name or 'SciPy'} would lose the gradient of a Tensor. {cure}."


def show_position(file: str, line: int) -> str:
    """A position as tracebacks show it, which editors can follow."""
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def argument_names(f: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
    except (ValueError, TypeError):  # not every builtin has a signature
        return [f"x{k}" for k in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"x{k}" for k in range(len(names), count)]


def name_for_pickle(wrapper: Any, attribute: str) -> Any:
    """A function that a wrapper holds. Pickle finds a function by its name, so if a decorator took that name, or it is
    a lambda, it is renamed as an attribute of the wrapper."""
    f = getattr(wrapper, attribute)
    if inspect.isfunction(f) and "<locals>" not in f.__qualname__:
        scope, prefix = f.__globals__, f.__qualname__.rpartition(".")[0]
        if isinstance(owner := scope.get(prefix), type):  # it is a method
            scope = {f"{prefix}.{name}": member for name, member in vars(owner).items()}
        names = [name for name, member in scope.items() if member is wrapper]
        if names and scope.get(f.__qualname__) is not f:
            f.__qualname__ = f"{names[0]}.{attribute}"
    return f

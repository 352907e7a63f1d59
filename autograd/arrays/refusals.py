"""What to say when a gradient is about to be lost: the function that the user called, and the one cure that fits."""

import ast
import inspect
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from traceback import walk_stack
from types import FrameType

from .caller import NOT_THE_USERS, package_of

USE_OUR_NUMPY = "Write `import autograd.numpy as np`"
WRITABLE = (  # outside a transform, and inside one
    "Make the array with np.zeros(shape, like=t), or write t.numpy() for the values alone",
    "Make the array with a function of autograd.numpy, such as np.zeros(n) or np.copy(a)",
)
IN_PLACE = "Write `a = a + t`, not `a += t` or `out=a`", WRITABLE[True]
USE_OUR_SPARSE = "Use the constructors, operators and spsolve of autograd.scipy.sparse"
USE_PRIMITIVE = "Build it from NumPy's functions, or give it a derivative with autograd.primitive"
_CURES = {"scipy.sparse": USE_OUR_SPARSE, "scipy.integrate": "Use solve_ivp, odeint or quad from autograd.scipy"}
_IN_OUR_SCIPY = (  # which lies above this layer, and may not be loaded
    r"special.(logsumexp|(log_)?softmax|polygamma|multigammaln)|stats.(multivariate_normal|dirichlet)(.(log)?pdf)?"
    r"|linalg.(expm|sqrtm|solve(_triangular)?|cho(lesky|_factor|_solve)|lstsq|p?inv|qr|det|norm|svd(vals)?|eig(vals)?h?)"
    r"|linalg.(lu_(factor|solve)|solve_banded|block_diag)|(signal|ndimage).convolve|spatial.cdist"
    r"|optimize.(brentq|bisect|newton|fsolve|root)"
    r"|stats.((log)?norm|t|(half)?cauchy|laplace|logistic|uniform|expon|gamma|chi2|beta|weibull_min|bernoulli|n?binom"
    r"|poisson).(log)?(pdf|pmf|cdf|sf)"
)
_BY_ARRAY_API = (
    r".*scipy.(stats.(skew|kurtosis|[ghpt]mean|trim_mean|t(var|std)|g?zscore|sem|variation|iqr|entropy|circ\w+|moment"
    r"|quantile|pearsonr|ttest_\w+)|integrate.(trapezoid|cumulative_\w+|romb)|spatial.(Rotation|RigidTransform).*)"
)
_CURES_BY_NAME = {
    rf"scipy.({_IN_OUR_SCIPY})": "Import it from autograd.scipy",
    r"scipy.optimize.(minimize|basinhopping)": "Pass it value_and_grad(f) with jac=True, and start from an ndarray",
    r"scipy.optimize.*": "Solve with detach() on the parameters, and then pass the result to autograd.as_root",
    r".*": USE_PRIMITIVE,
}
_CURES_BY_CALL = {  # outside a transform, and inside one
    r"c?math\.": ("Use NumPy's function, such as np.exp",) * 2,
    r"complex\(|.* to a complex$": ("For the value alone, write t.detach().item()", "Write a + 1j * b"),
    r"(\w+\.)?float\d*\(|.* to a float$": ("For the value alone, write t.detach().item()", "Write t.astype(float)"),
    r".*\.dot\(": ("Write array @ t",) * 2,
    r"(np|numpy)\.[\w.]+\([\[(]": ("Join the list with np.stack first", USE_OUR_NUMPY),
    r"(np|numpy)\.|.* to an ndarray$": ("For the values alone, write t.numpy()", USE_OUR_NUMPY),
    r"": ("Pass it t.numpy()", "Give it a derivative with autograd.primitive, or if it needs none pass t.numpy()"),
}


class LostGradient(TypeError):
    """A Tensor was about to become plain numbers."""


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
    while frame.f_back and package_of(module := frame.f_globals.get("__name__") or "") in NOT_THE_USERS:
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


def _users_call() -> str | None:
    """The call that the user's line is in the middle of, as it is written there."""
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    for frame, _ in walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if package_of(frame.f_globals.get("__name__")) not in NOT_THE_USERS and not file.startswith(libraries):
            at = inspect.getframeinfo(frame, 0).positions
            with suppress(SyntaxError, TypeError, AttributeError):  # it has no source, or the call spans lines
                text = linecache.getline(file, at.lineno).encode()[at.col_offset : at.end_col_offset]  # type: ignore[union-attr,arg-type]
                return text.decode() if isinstance(ast.parse(text, mode="eval").body, ast.Call) else None
            break
    return None


def refusal(what: str, cure: str | None, inside: bool) -> LostGradient:
    """With no `cure`, a Tensor is being converted, and the call says why. `inside` is whether grad is running."""
    name, for_library = scipy_caller(), cure_for_library(walk_stack(None))
    if re.fullmatch(_BY_ARRAY_API, name or "") and "SCIPY_ARRAY_API" not in os.environ:
        for_library = "Set SCIPY_ARRAY_API=1 before SciPy is imported"
    if name or for_library:
        cure = for_library or next(cure for names, cure in _CURES_BY_NAME.items() if re.fullmatch(names, name or ""))
        return LostGradient(f"{name or 'SciPy'} would lose the gradient of a Tensor. {cure}.")
    if cure is None and (call := _users_call()):
        name = ast.unparse(ast.parse(call, mode="eval").body.func)  # type: ignore[attr-defined]
    if cure is None:
        found = (cures for pattern, cures in _CURES_BY_CALL.items() if re.match(pattern, call or what))
        cure = next(found)[inside]
    return LostGradient(f"{f'A Tensor was passed to {name}' if name else what}, which would lose its gradient. {cure}.")

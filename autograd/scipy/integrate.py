"""scipy.integrate. The derivative of a solution obeys a further equation, which SciPy solves too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate

from ..arrays.hooks import using
from ..arrays.inputs import as_operand, plain
from ..arrays.tensor import Tensor
from ..transforms.attach import Arrays, attached, pulled, unpacked
from ..transforms.closure import Closure, check_same
from .common import extras, names_of, on_values, solver
from .flows import FAILED, Flow

__all__, __getattr__, __dir__ = names_of(scipy.integrate)
_LACKING = {"events": "Solve to fixed times", "dense_output": "Pass t_eval", "vectorized": "Leave it out"}
_LACKING |= {"tcrit": "Pass hmax", "weight": "Put it into the integrand", "complex_func": "Integrate the two parts"}


def _check(given: dict[str, Any]) -> None:
    for key, x in given.items():
        if key in _LACKING and x is not None and x is not False:
            raise TypeError(f"the solver has no derivative with {key}. {_LACKING[key]}.")
        if key in ("t", "t_span", "t_eval") and x is not None and getattr(as_operand(x), "requires_grad", False):
            raise TypeError("the solver has no derivative by its times. Solve over fixed ones, and scale the slope")


def _attached(states: Any, flow: Flow, again: Callable[[], tuple[Any, bool]], closure: Closure) -> Any:
    """`again` is the user's call, which gives the states and whether it converged."""

    def replayed(f: Callable[..., Any], inputs: Arrays, *args: Any) -> Any:
        return closure.replay(lambda *args: as_operand(f(*args)).astype(states.dtype).ravel(), inputs, *args)

    def backward(seeds: Arrays, masks: Arrays, results: Arrays, inputs: Arrays) -> Arrays:
        new, is_solved = closure.replay(again, plain(inputs))
        if not is_solved:
            raise RuntimeError(FAILED)
        check_same([new], results)
        return pure.backward(seeds, masks, results, inputs)

    pure = flow._replace(slope=partial(replayed, flow.slope), start=partial(replayed, flow.start))
    return attached([states], [*closure.inputs.values()], backward)[0]


def _solve_ivp(result: Any, given: dict[str, Any], closure: Closure) -> Any:
    def again() -> tuple[Any, bool]:
        solution = on_values(scipy.integrate.solve_ivp, given)
        return np.transpose(solution.y), solution.success

    _check(given)
    options = {"rtol": 1e-3, "atol": 1e-6} | {k: given[k] for k in ("method", "rtol", "atol", "max_step") if k in given}
    args, times = () if given.get("args") is None else given["args"], np.r_[plain(given["t_span"])[0], result.t]
    flow = Flow(lambda t, y: given["fun"](t, y, *args), lambda: given["y0"], times, options)
    return type(result)(result, y=_attached(np.transpose(result.y), flow, again, closure).T)


def _odeint(result: Any, given: dict[str, Any], closure: Closure) -> Any:
    def again() -> tuple[Any, bool]:
        states, report = on_values(scipy.integrate.odeint, given | {"full_output": True})
        return states, "successful" in report["message"]

    def slope(t: float, y: Any) -> Any:
        return given["func"](*((t, y) if given.get("tfirst") else (y, t)), *extras(given))

    _check(given)
    options = {key: 1.49012e-8 if given.get(key) is None else given[key] for key in ("rtol", "atol")}
    options |= {"method": "LSODA", "max_step": given.get("hmax") or np.inf}
    flow = Flow(slope, lambda: given["y0"], np.r_[plain(given["t"])[0], plain(given["t"])], options)
    states = _attached(result[0] if isinstance(result, tuple) else result, flow, again, closure)
    return (states, result[1]) if isinstance(result, tuple) else states


def _integral(value: Any, f: Callable[..., Any], limits: Arrays, inputs: Arrays, options: dict[str, Any]) -> Any:
    """`value`, as the integral of the vector `f(inputs, x)`. Its rule is Leibniz's."""
    is_moving = [isinstance(x, Tensor) and x.requires_grad for x in limits]

    def slopes(operands: Arrays, x: Any) -> Any:
        return np.concatenate(pulled(lambda inputs: f(inputs, x), operands[1:], operands[:1]), None)

    def backward(seeds: Arrays, masks: Arrays, results: Arrays, operands: Arrays) -> Arrays:
        (g,), (a, b, *inputs) = seeds, operands
        tolerances = options | {"epsabs": options["epsabs"] * abs(plain(g)).max() + 1e-200}
        integrand = partial(slopes, plain([g, *inputs]))
        total, _, report = scipy.integrate.quad_vec(integrand, plain(a), plain(b), full_output=True, **tolerances)
        if report.status == 1:
            raise RuntimeError(FAILED)
        with using(transforming=True):
            ends = [
                sign * g @ f(inputs, x) if m else None for sign, x, m in zip((-1, 1), (a, b), is_moving, strict=True)
            ]
        is_recorded = isinstance(g, Tensor)
        total = _integral(total, slopes, (a, b), [g, *inputs], options) if is_recorded else total
        shares = unpacked(total, inputs)
        return [*(x if is_recorded else plain(x) for x in ends), *shares]

    return attached([value], [*limits, *inputs], backward)[0]


def _quad(result: Any, given: dict[str, Any], closure: Closure) -> Any:
    _check(given)
    value, error, inputs = result[0], result[1], plain([*closure.inputs.values()])
    options = {key: given.get(key, 1.49e-8) for key in ("epsabs", "epsrel")} | {"points": plain(given.get("points"))}

    def integrand(inputs: Arrays, x: Any) -> Any:
        return closure.replay(lambda x: as_operand(given["func"](x, *extras(given))).astype(float).ravel(), inputs, x)

    def check(seeds: Arrays, masks: Arrays, results: Arrays, operands: Arrays) -> Arrays:
        if not error <= max(options["epsabs"], options["epsrel"] * abs(value)):
            raise RuntimeError(FAILED)
        check_same([closure.replay(lambda: on_values(scipy.integrate.quad, given)[0], inputs)], [value])
        return seeds

    total = _integral(np.array([value]), integrand, (given["a"], given["b"]), [*closure.inputs.values()], options)
    return attached([np.float64(value)], [total[0]], check)[0], *result[1:]


solve_ivp = solver(scipy.integrate, "solve_ivp", _solve_ivp)
odeint = solver(scipy.integrate, "odeint", _odeint)
quad = solver(scipy.integrate, "quad", _quad)

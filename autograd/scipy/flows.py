"""The derivatives of the solution of a differential equation."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

from ..arrays.hooks import using
from ..arrays.inputs import plain
from ..arrays.tensor import Tensor
from ..transforms.attach import Arrays, attached, pulled, unpacked
from ..transforms.jacobians import jacobian

FAILED = "the solver did not converge, so there is no gradient. Try other tolerances or a limit on the step"


class Flow(NamedTuple):
    """y' = slope(inputs, t, y), from y = start(inputs) at times[0]. Its result has a row for each further time."""

    slope: Callable[..., Any]
    start: Callable[..., Any]
    times: Any
    options: dict[str, Any]

    def solve(self, slope: Callable[..., Any], span: Any, start: Any, units: Any = 1, **more: Any) -> Any:
        atol = min(np.min(self.options["atol"]) or 1, 1e-3 * np.min(self.options["rtol"])) / units  # for slopes too
        with using(transforming=True):  # so that the slope may write Tensors into a new array
            solution = solve_ivp(lambda t, y: plain(slope(t, y)), span, start, **self.options | more | {"atol": atol})
        if not solution.success:
            raise RuntimeError(FAILED)
        return solution

    def path(self, inputs: Arrays) -> Any:
        start = plain(self.start(inputs))
        return self.solve(partial(self.slope, inputs), self.times[[0, -1]], start, dense_output=True).sol

    def backward(self, seeds: Arrays, masks: Arrays, results: Arrays, inputs: Arrays) -> Arrays:
        path, states = self.path(plain(inputs)), plain(results[0])
        if abs(path(self.times[1:]).T - states).max() > 0.1 * abs(states).max():  # one has stepped over a pulse, say
            raise RuntimeError(FAILED)
        if isinstance(results[0], Tensor):  # the backward pass is itself recorded
            return self.by_tangents(seeds[0], inputs)
        return self.by_adjoint(plain(seeds[0]), plain(inputs), path)

    def by_adjoint(self, g: Any, inputs: Arrays, path: Any) -> Arrays:
        """One solve back along the path, however many inputs there are. It adds up their shares on the way."""

        def slope(t: float, z: Any) -> Any:
            shares = pulled(lambda x: self.slope(x[1:], t, x[0]), [path(t), *inputs], unpacked(z, [g[0]]))
            return -np.concatenate(shares, None)

        def jac(t: float, z: Any) -> Any:
            return np.pad(np.transpose([slope(t, unit) for unit in np.eye(n)]), [(0, 0), (0, len(z) - n)])

        n, scale, steps, now = g.shape[1], abs(g).max() or 1, abs(np.diff(path.ts)), self.times[-1]
        more = {"jac": jac} if self.options.get("method") in ("Radau", "BDF", "LSODA") else {}
        # It also stops where the path's steps shrank, so as not to step over what made them.
        stops = [(t, 0) for t in (self.times[0], *path.ts[1:-1][steps[1:] < steps[:-1] / 2])]
        stops += [(t, jump) for t, jump in zip(self.times[1:], g / scale, strict=True) if jump.any()]
        flat = np.concatenate([np.ones_like(g[0]), *inputs], None)
        z, units = np.zeros_like(flat), np.maximum(abs(flat), 1)  # the slope by a large input is small
        for t, jump in sorted(stops, key=lambda stop: -abs(stop[0] - self.times[0])):
            if t != now:
                z, now = self.solve(slope, (now, t), z, units, **more).y[:, -1], t
            z[:n] += jump
        of_start = np.concatenate(pulled(self.start, inputs, unpacked(z, [g[0]])), None)
        return unpacked(scale * (z[n:] + of_start), inputs)

    def by_tangents(self, g: Any, inputs: Arrays) -> Arrays:
        """The states and their slopes by each input obey one wider equation, which has derivatives in its turn."""
        flat = np.concatenate(plain(inputs), None)
        zero, units = np.zeros_like(flat), np.maximum(abs(flat), 1)

        def widened(f: Callable[..., Any], inputs: Arrays) -> Any:
            def nudged(step: Any) -> Any:
                return f([x + dx for x, dx in zip(inputs, unpacked(step * units, inputs), strict=True)], step)

            return np.concatenate([nudged(zero)[:, None], jacobian(nudged)(zero)], 1).ravel()

        def slope(inputs: Arrays, t: float, z: Any) -> Any:
            z = z.reshape(g.shape[1], -1)
            return widened(lambda inputs, step: self.slope(inputs, t, z[:, 0] + z[:, 1:] @ step), inputs)

        wider = self._replace(slope=slope, start=partial(widened, lambda inputs, step: self.start(inputs)))
        (z,) = attached([wider.path(plain(inputs))(self.times[1:]).T], inputs, wider.backward)
        return unpacked(g.ravel() @ z.reshape(g.size, -1)[:, 1:] / units, inputs)

"""For writing layers, losses and optimisers that work both eagerly and under `jit`.

`nn` is written on this interface. Eagerly these functions deal in plain ndarrays, which is
fast; in a trace they deal in stand-ins that behave like them, so one piece of code serves both.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy import ndarray

from .arrays.history import LOST
from .arrays.hooks import engine_pull, tracing
from .arrays.inputs import as_operand, value_of
from .arrays.operand import Operand
from .arrays.parts import summed
from .arrays.quick import constant, only_where, total
from .arrays.registry import define
from .arrays.tensor import Tensor, conformed, restorer, store, stored, unlent_grad, wrap
from .arrays.views import layout_of, view_of
from .engine.broadcasting import Value
from .engine.graph import sweep
from .engine.modes import current
from .engine.primitive import node_of
from .hips.derivatives import defjvp, defvjp, primitive, vspace
from .inspection.marks import call_layer
from .ops.choices import RELU as RELU
from .ops.elementwise import SIGMOID as SIGMOID
from .ops.logsumexp import log_sum_exp as log_sum_exp
from .transforms.closure import function_twin as function_twin
from .transforms.usage import leaves_of

if TYPE_CHECKING:
    from .inspection.render import Picture

__all__ = ["Label", "Random", "Scalar", "as_operand", "assign", "check", "constant", "define", "generator"]
__all__ += ["Value", "gradient", "gradients", "is_leaf", "leaves_of", "picture", "remember", "stored", "total", "value"]
__all__ += ["call_layer", "defjvp", "defvjp", "only_where", "primitive", "update", "vspace"]

S = TypeVar("S")
Rule = Callable[[Value, Value, float, S], Value]

_lock: Any = np.ndarray.setflags  # its first argument is `write`, which is far slower to pass by name


def _read_only(array: Value) -> Value:
    if type(array) is ndarray:
        _lock(array, False)
        return array
    return array.copy("K") if isinstance(array, Operand) else array


def value(tensor: object) -> Value:
    """The values of a Tensor, uncopied, read-only and with no graph. Other array-likes become arrays."""
    return _read_only(node_of(tensor).out) if isinstance(tensor, Tensor) else value_of(tensor)


def gradient(tensor: Tensor) -> Value | None:
    """A Tensor's gradient, uncopied and read-only; None if it has none or is frozen."""
    g = unlent_grad(tensor)
    return None if g is None else _read_only(g)


def gradients(result: Tensor, tensors: Iterable[Tensor]) -> list[Value | None]:
    """The gradient of a result's sum by each Tensor, leaf or not, or None where there is none. No `.grad` is set."""
    seed, nodes = {node_of(result): np.ones(result.shape, result.dtype)}, [*map(node_of, tensors)]
    wanted = set(nodes)
    found = {node: summed(g) for node, g in sweep(seed, engine_pull()) if node in wanted}
    return [*map(found.get, nodes)]


def remember(items: Iterable[object]) -> Callable[[], None]:
    """A function that gives the Tensors and Scalars among `items` back their present values and graphs, uncopied."""
    restorers = [restorer(x._cell if isinstance(x, Scalar) else x) for x in items if isinstance(x, Tensor | Scalar)]

    def restore() -> None:
        for put_back in restorers:
            put_back()

    return restore


def assign(tensor: Tensor, array: Value) -> None:
    """Give a Tensor new values. It takes over a freshly computed array, which becomes read-only."""
    node, hook = tensor.node, current().hook
    if hook and not node.needs_grad:  # `store` tells of the others
        hook.updating(node, array)
    store(tensor, _read_only(_fitted(array, node.out)))


def _fitted(new: Any, old: Value) -> Value:
    """New values that can take the place of the old: themselves, if they are fresh and alike, and otherwise a copy."""
    is_fresh = type(new) is ndarray is type(old) and new.base is None
    if is_fresh and new.dtype is old.dtype and new.shape == old.shape and new.strides == old.strides:
        return new
    new = conformed(stored(new), old, "the new data")
    return new[...] if isinstance(old, np.ndarray) and not old.ndim else new


def update(
    pairs: Iterable[tuple[Tensor, S]], rule: Rule[S], lr: float, memory: Sequence[object] = (), lock: bool = True
) -> None:
    """Give each Tensor that has a gradient the values `rule(values, gradient, lr, state)`: all of them, or none.

    They are computed first and then stored. On an error, the Tensors and Scalars in `memory` are put back too.
    The rule gets read-only arrays. One that is known to write to neither, and to give a new one of their shape,
    can do without that `lock`.
    """
    hook, nodes, arrays, undo = current().hook, [], [], remember(memory) if memory else None
    try:
        for tensor, state in pairs:
            node, g = tensor.node, tensor.node.grad
            if hook or tensor.source or tensor._lent_grad is not None:  # unlike most eager steps
                node, g = node_of(tensor._to_write()), unlent_grad(tensor)
            if g is None or not node.needs_grad:
                continue
            if node.parents:
                raise ValueError("a computed Tensor cannot be updated; make it a leaf with nn.Parameter(t)")
            old = node.out
            new = rule(_read_only(old), _read_only(g), lr, state) if lock else rule(old, g, lr, state)
            if lock or type(new) is not ndarray or new.dtype is not old.dtype or new.strides != old.strides:
                new = _fitted(new, old)
            arrays.append(new)
            nodes.append(node)
            if hook:
                hook.updating(node, new)
            if hook or tensor.source:
                tensor._here().source = None
        any(map(setattr, nodes, repeat("out"), arrays))  # in C, so that no Ctrl-C can come between them
    except BaseException:
        if undo and not (nodes and nodes[0].out is arrays[0]):
            undo()
        raise


def is_leaf(tensor: Tensor) -> bool:
    """Whether a Tensor stands on its own, as opposed to being a recorded result."""
    node = node_of(tensor) if view_of(tensor) else tensor.node
    return not node.parents and node.op is not LOST


def check(condition: Any, message: Callable[..., str], *arrays: Any) -> None:
    """Raise `ValueError(message(*arrays))` unless the scalar `condition` holds, at every compiled call too."""
    if condition is True or condition is np.True_:
        return
    trace = tracing()
    if not (condition if trace is None else trace.expect(value_of(condition))):
        raise ValueError(message(*[np.asarray(layout_of(value_of(x).copy())) for x in arrays]))


def generator(rng: Any) -> "np.random.Generator":
    """`np.random.default_rng(rng)`, which for None follows `np.random.seed`. A trace would freeze it, and refuses."""
    if trace := tracing():
        trace.refuse("a layer with random state was created", "Create it once, outside the compiled function")
    return np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32) if rng is None else rng)


_float = define("float", float, source="float({0})", kind="elementwise")  # keeps a traced number traced


class Scalar:
    """A Python float, such as a learning rate, that a compiled step reads at each call and may change."""

    __slots__ = ("_cell",)

    def __init__(self, number: float) -> None:
        self._cell = wrap(0.0)  # type: ignore[arg-type]  # a Python float takes the dtype of what it meets
        self.value = number

    @property
    def value(self) -> float:
        return node_of(self._cell).out  # type: ignore[return-value]

    @value.setter
    def value(self, number: float) -> None:
        number = _float.apply((value_of(number),)) if isinstance(number, Operand) else float(number)
        node_of(self._cell).out = number  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        return Scalar, (self.value,)


class Random:
    """Random numbers that a compiled step draws afresh at each call, the same ones as an eager step.

    The generator is SplitMix64, which hashes a counter. So its whole state is one integer in a Tensor,
    and a draw is ordinary arithmetic that the compiler can fuse.
    """

    __slots__ = ("_counter",)
    _STEP = 0x9E3779B97F4A7C15

    def __init__(self, rng: Any = None) -> None:
        self._counter = Tensor(generator(rng).integers(2**64, size=1, dtype=np.uint64))

    @property
    def state(self) -> int:
        return int(self._counter.item())

    @state.setter
    def state(self, state: int) -> None:
        self._counter.data = np.array([state], np.uint64)

    def bits(self, shape: tuple[int, ...]) -> Value:
        """Uniform 64-bit unsigned integers."""
        size, counter = math.prod(shape), value(self._counter)
        assign(self._counter, counter + np.uint64(size * self._STEP % 2**64))
        z = np.arange(size, dtype=np.uint64) * np.uint64(self._STEP) + counter
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            z ^= z >> shift
            z *= np.uint64(factor)
        z ^= z >> 31
        return z.reshape(shape)

    def uniform(self, shape: tuple[int, ...]) -> Value:
        """Uniform float64 numbers in [0, 1)."""
        return (self.bits(shape) >> 11).astype(np.int64) * 2.0**-53

    def normal(self, shape: tuple[int, ...]) -> Value:
        """Standard normal float64 numbers, by the Box-Muller transform."""
        radius = np.sqrt(-2.0 * np.log(1.0 - self.uniform(shape)))
        return radius * np.cos(2 * math.pi * self.uniform(shape))


def picture(engine: str, png_dpi: int | None = None) -> "Picture":
    """An empty `graphviz.Digraph` in the font of `draw`, which renders as that does and has `write(path)`."""
    from .inspection.render import FONT, Picture

    empty = Picture(engine=engine, graph_attr={"fontname": FONT}, node_attr={"fontname": FONT})
    empty.png_dpi = png_dpi
    return empty


class Label(str):
    """A Tensor's name, with the `group` that pictures box it in and a `symbol` for generated source."""

    group: str | None
    symbol: str | None

    def __new__(cls, text: str, group: str | None = None, symbol: str | None = None) -> "Label":
        label = super().__new__(cls, text)
        label.group, label.symbol = group, symbol
        return label

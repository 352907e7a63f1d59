"""What a picture says of an operation and of its result."""

from collections.abc import Callable, Sequence

import numpy as np

from ...arrays.caller import argument_names
from ...arrays.history import operands_of
from ...arrays.hooks import using
from ...arrays.indexing import ARRAY, index_source
from ...arrays.parts import INDEX, PUT, Part, summed
from ...arrays.places import is_small
from ...arrays.thrift import is_dropped
from ...engine.broadcasting import Value
from ...engine.graph import Node, Shares, chain_rule, sweep
from .cards import FAULT, Call

SIGNS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "÷", "power": "**", "matmul": "@"}
_COMMUTING = {"add", "multiply", "maximum", "minimum", "hypot", "logaddexp", "logaddexp2"}
REARRANGING = {"index", "reshape", "transpose", "sliding_window_view", "broadcast_to", "concatenate", "astype", "copy"}
_VIEWS = {"index", "reshape", "transpose", "sliding_window_view", "broadcast_to", "diagonal", "real", "imag"}


def title_of(node: Node) -> str | None:
    if node.op is None or not node.parents:
        return None
    return _place(node) if node.op is INDEX else "write" if node.op is PUT else SIGNS.get(node.op.name, node.op.name)


def _place(node: Node) -> str:
    template = node.static["templates"][0] if node.op is PUT else node.static["template"]
    return f"[{index_source(template, ['index'] * template.count(ARRAY))}]"


def roles_of(node: Node, is_compact: bool) -> list[str]:
    """What each operand is to its op, or "" where that goes without saying."""
    op, count = node.op, len(operands_of(node))
    assert op is not None
    is_fused = op.facts.source is None and not op.facts.custom  # its own argument names say more than positions do
    if count == 1 or op.name in _COMMUTING or (is_fused and is_compact):
        return [""] * count
    if op.name == "where":
        return ["if", "then", "else"]
    if op is INDEX or op is PUT:
        return (["before", f"to {_place(node)}"] if op is PUT else [""]) + ["index"] * count
    if is_fused:
        return ["input" if name == "x" else name for name in argument_names(op.forward, count)]
    return ["1st", "2nd", "3rd", *(f"{k + 1}th" for k in range(3, count))]


def calls_around(nodes: Sequence[Node]) -> dict[Node, list[Call]]:
    """The calls of layers that made each result, outermost first. A call runs from its start to its last mark."""
    around: dict[Node, list[Call]] = {}
    calls: list[Call] = []
    for node in reversed(nodes):
        ending = [(start, getattr(kind, "__name__", kind)) for start, kind in node.calls if node.parents]
        calls = sorted({(start, kind) for start, kind in (*calls, *ending) if start < node.order})
        around[node] = calls if node.parents else []
    return around


def backward_pass(root: Node, seed: Value) -> tuple[dict[Node, Value], dict[tuple[Node, int], Value]]:
    """The engine's sweep, recorded: each Node's gradient, in their order, and the share sent to each operand."""
    sent: dict[tuple[Node, int], Value] = {}

    def as_array(g: Part | Value) -> Value:  # summed in a twin and copied, as the sweep goes on changing a Part
        return np.array(summed(Part(g.operand) + g if isinstance(g, Part) else g))

    def pull(node: Node, g: Part | Value) -> Shares:
        shares = chain_rule(node, g)
        sent.update({(node, k): as_array(share) for k, (_, share) in zip(node.parents, shares, strict=True)})
        return shares

    with using(unhooked=True), np.errstate(all="ignore"):
        return {node: as_array(g) for node, g in sweep({root: np.conjugate(seed)}, pull)}, sent


def remark_on(node: Node, value: Value, is_loss: bool = False) -> str | None:
    """A -inf in a constant is a mask, and so is one that is passed on, short of a scalar loss."""
    if np.isfinite(value).all():
        return None
    is_given = not node.needs_grad or any(np.any(x == -np.inf) for x in node.values)
    return "masked" if is_given and not is_loss and np.all(np.isfinite(value) | (value == -np.inf)) else FAULT


def overwritten(nodes: Sequence[Node]) -> Callable[[Value], bool]:
    """Tests whether an array lies in a draft that may have changed since, or was dropped by `grad`."""
    drafts, final = {}, {id(nodes[-1].out)}  # one that was read whole is final
    for node in reversed(nodes):
        is_view = node.op and node.op.name in _VIEWS
        if node.op is PUT and is_small(node.values[1].size, node.out.size):
            drafts[id(node.out if node.out.base is None else node.out.base)] = node.out
        if not is_view or (id(node.out) in final and np.may_share_memory(node.out, node.values[0])):
            final.update(map(id, node.values[1:] if node.op is PUT else node.values))
    return lambda x: is_dropped(x) or (id(x) not in final and any(np.may_share_memory(x, y) for y in drafts.values()))

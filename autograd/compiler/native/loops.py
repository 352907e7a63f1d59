"""Which ops can run as loops, and the Numba source of those loops.

Shapes and strides are constants in the source. Buffers and scalars arrive as pointers, so kernels that
do the same work on other data have the same source, and are compiled once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from ...core.dispatch import Shape
from ...ops.index import ARRAY, pieces_of
from ...ops.shape import along
from ..program import EXPECT, Var
from ..source import literal
from .layout import Layout, Place, whole

_COMPARISONS = {"less", "less_equal", "equal", "not_equal"}
_ARITHMETIC = {"add", "subtract", "multiply", "negative", "square", "maximum", "minimum", *_COMPARISONS}
_BITS = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert"}
_VECTORISED = {  # by the kind of the operands
    "f": {
        *_ARITHMETIC,
        "divide",
        "reciprocal",
        "absolute",
        "sqrt",
        "sign",
        "isnan",
        "isinf",
        "isfinite",
        "exp",
        "tanh",
    },
    "i": _ARITHMETIC | _BITS,
    "u": _ARITHMETIC - {"negative"} | _BITS,
    "b": {"add", "multiply", "equal", "not_equal", "logical_and", "logical_or", "logical_not", *_BITS},
}
_C_LIBRARY = {"log", "log1p", "expm1", "sin", "cos", "tan", "arctan", "sinh", "cosh", "power"}
_C_LIBRARY_UP_TO = 256  # elements; these go one at a time, so on more NumPy's vector code wins
_EXTREMES_UP_TO = 64  # elements in a row of max or min, likewise
_NARROW_SUMS_UP_TO = 2**14  # terms of a float32 column sum; a longer one adds up in float64
_FLEXIBLE_FROM = 128  # elements; a shorter loop gains from having its length built in
_DTYPES = {np.dtype(code) for code in "?bhilqBHILQfd"}


@dataclass
class Kernel:
    """A function of pointers that returns 0, or 1 if a check has failed."""

    source: str = ""
    pointers: list[tuple[Var, int]] = field(default_factory=list)  # (buffer, offset)
    build: Any = None  # makes the LLVM module, for a kernel that Numba does not compile
    workspace: list[Var] = field(default_factory=list)  # buffers that only this kernel uses

    def pointer(self, place: Place) -> str:
        if place[:2] not in self.pointers:
            self.pointers.append(place[:2])
        return f"p{self.pointers.index(place[:2])}"

    def load(self, place: Place, index: str, dtype: Any) -> str:
        return _cast(f"{self.pointer(place)}[{index}]", _in_memory(place.root.dtype), dtype)

    def store(self, place: Place, index: str, text: str, dtype: Any, sign: str = "=") -> str:
        return f"{self.pointer(place)}[{index}] {sign} {_cast(text, dtype, _in_memory(place.root.dtype))}"

    def loops(
        self, shape: Shape, places: Sequence[Place], letter: str = "i", flexible: bool = False
    ) -> tuple[list[str], list[str]]:
        """Loop headers over `shape`, and each place's index in them. Axes that run on are merged.

        If `flexible`, the outermost count of a long loop is read at run time, so one kernel serves many sizes.
        """
        axes: list[tuple[int, Shape]] = []
        for n, *strides in zip(shape, *(place.strides for place in places), strict=True):
            if n > 1 and axes and all(outer == n * inner for outer, inner in zip(axes[-1][1], strides, strict=True)):
                axes[-1] = (axes[-1][0] * n, tuple(strides))
            elif n > 1:
                axes.append((n, tuple(strides)))
        bounds = [str(n) for n, _ in axes]
        if flexible and axes and prod(shape) >= _FLEXIBLE_FROM and axes[-1][0] >= _FLEXIBLE_FROM // 4:
            count = Var((), np.dtype(np.int64), value=np.int64(axes[0][0]))
            bounds[0] = self.load(whole(count), "0", count.dtype)
        headers = [f"for {letter}{k} in range({bound}):" for k, bound in enumerate(bounds)]
        terms = [[(f"{letter}{k}", strides[j]) for k, (_, strides) in enumerate(axes)] for j in range(len(places))]
        return headers, [" + ".join(i if s == 1 else f"{s} * {i}" for i, s in term if s) or "0" for term in terms]

    def finish(self, lines: list[str]) -> "Kernel":
        signature = ", ".join(f"p{k}: {_in_memory(root.dtype).name}" for k, (root, _) in enumerate(self.pointers))
        self.source = "\n".join(_nest([f"def kernel({signature}):"], [*lines, "return 0"]))
        return self


def _nest(headers: list[str], body: list[str]) -> list[str]:
    return [*("    " * k + header for k, header in enumerate(headers)), *("    " * len(headers) + x for x in body)]


def _in_memory(dtype: Any) -> Any:
    """Numba's pointers cannot hold booleans."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _cast(text: str, given: Any, wanted: Any) -> str:
    return (
        text
        if given is not None and given == wanted
        else f"({text} != 0)"
        if wanted.kind == "b"
        else f"np.{wanted.name}({text})"
    )


def _axes(place: Place, axes: Sequence[int]) -> Place:
    return place._replace(shape=tuple(place.shape[k] for k in axes), strides=tuple(place.strides[k] for k in axes))


def _is_loopable(var: Var) -> bool:
    arrays = var.args if var.op is EXPECT else (var, *var.args)
    return not (var.op is None or var.op.custom or var.weak) and all(x.dtype in _DTYPES and x.size for x in arrays)


def formula(var: Var) -> tuple[str, Sequence[Any]] | None:
    """An elementwise op on one element, and the dtypes that its operands take; None if it has none."""
    if not _is_loopable(var):
        return None
    assert var.op is not None
    name, last = var.op.name, var.args[-1]
    if var.op is EXPECT:
        return None if last.weak else ("", [last.dtype])
    if name == "where":
        return "{1} if {0} else {2}", [np.dtype(bool), var.dtype, var.dtype]
    if name == "astype":  # what becomes of a NaN as an integer is up to NumPy
        return None if last.dtype.kind == "f" and var.dtype.kind in "iu" else ("{0}", [var.dtype])
    ufunc = getattr(np, "sqrt" if name == "root" else name, None)
    if var.op.kind != "elementwise" or not isinstance(ufunc, np.ufunc):
        return None
    given = [{"f": float, "i": int}.get(x.dtype.kind, x.dtype) if x.weak else x.dtype for x in var.args]
    dtypes = ufunc.resolve_dtypes((*given, None))[:-1]
    kind, name = dtypes[0].kind, ufunc.__name__
    small = last.value if last.size == 1 and last.value is not None else np.nan
    exact = kind not in "iu" or all(np.array(x.value).astype(dtypes[0]) == x.value for x in var.args if x.weak)
    if len(set(dtypes)) > 1 or dtypes[0] not in _DTYPES or not exact:
        return None
    if name == "power" and kind == "f" and small in range(1, 9):
        return " * ".join(["{0}"] * int(np.ravel(small)[0])), dtypes
    if name in ("exp", "tanh"):
        return f"{name}_{dtypes[0].name}({{0}})", dtypes
    if (
        name in _VECTORISED[kind]
        or (name in _C_LIBRARY and kind == "f" and var.size <= _C_LIBRARY_UP_TO)
        or (name.endswith("_shift") and small in range(8 * dtypes[0].itemsize))
    ):
        text = str(var.op.source)  # the same text as in NumPy source; Numba widens integers, so cast those back
        return text if kind == "f" or name in _COMPARISONS else _cast(f"({text})", None, var.dtype), dtypes
    return None


def elementwise(group: Sequence[Var], stored: set[Var], layout: Layout) -> Kernel:
    """One loop for ops of one shape. Only the `stored` results go to memory."""
    kernel, shape, inside = Kernel(), group[0].shape, set(group)
    loaded = list(dict.fromkeys(arg for var in group for arg in var.args if arg not in inside))
    in_memory = [*loaded, *(var for var in group if var in stored)]
    places = [layout[var].stretched(shape) for var in in_memory]
    headers, indices = kernel.loops(shape, places, flexible=True)
    element = dict(zip(in_memory, zip(places, indices, strict=True), strict=True))
    names = {var: f"x{k}" for k, var in enumerate([*loaded, *group])}
    body = [f"{names[var]} = {kernel.load(*element[var], var.dtype)}" for var in loaded]
    for var in group:
        text, dtypes = formula(var)  # type: ignore[misc]
        operands = [_cast(names[arg], arg.dtype, dtype) for arg, dtype in zip(var.args, dtypes, strict=True)]
        if var.op is EXPECT:
            body.append(f"if not {operands[0]}: return 1")
        else:
            body.append(f"{names[var]} = {text.format(*operands)}")
        if var in stored:
            body.append(kernel.store(*element[var], names[var], var.dtype))
    return kernel.finish(_nest(headers, body))


def _move(target: Place, source: Place | None, sign: str = "=") -> Kernel:
    """Copy or add `source` to `target`; with no source, zero it."""
    kernel = Kernel()
    headers, (to, *at) = kernel.loops(target.shape, [target] if source is None else [target, source], flexible=True)
    dtype = _in_memory(target.root.dtype)
    value = literal(dtype.type(0)) if source is None else kernel.load(source, at[0], dtype)
    return kernel.finish(_nest(headers, [kernel.store(target, to, value, dtype, sign)]))


def _reduce(var: Var, name: str, layout: Layout) -> list[Kernel] | None:
    kernel, source, axes = Kernel(), layout[var.args[0]], var.static["axis"]
    kept = [k for k in range(len(source.shape)) if k not in axes]
    target = _axes(layout[var], kept) if var.static["keepdims"] else layout[var]
    out, x = kernel.pointer(target), kernel.pointer(source)
    outer, (to, row) = kernel.loops(target.shape, [target, _axes(source, kept)])
    inner, (column,) = kernel.loops(_axes(source, axes).shape, [_axes(source, axes)], "k")
    across = bool(kept) and kept[-1] > max(axes, default=0) and source.shape[kept[-1]] > 1  # rows add up side by side
    across &= name != "sum" or var.dtype != np.float32 or var.args[0].size <= _NARROW_SUMS_UP_TO * var.size
    wide = np.dtype(np.float64) if name == "sum" and var.dtype.kind == "f" and not across else var.dtype
    element = kernel.load(source, f"{row} + {column}", wide)
    if name == "sum":  # the name `total` lets LLVM add in any order
        start, step = literal(wide.type(0)), "{0} + {1}"
    elif across or var.args[0].size <= _EXTREMES_UP_TO * var.size:
        start, step = f"{x}[{row}]", f"np.{name}imum({{0}}, {{1}})"
    else:
        return None
    if across:
        update = kernel.store(target, to, step.format(f"{out}[{to}]", element), wide)
        return [kernel.finish([*_nest(outer, [f"{out}[{to}] = {start}"]), *_nest(inner + outer, [update])])]
    total = "total" if name == "sum" else "best"
    body = [f"{total} = {start}", *_nest(inner, [f"{total} = {step.format(total, element)}"])]
    return [kernel.finish(_nest(outer, [*body, kernel.store(target, to, total, wide)]))]


def _picks_rows(template: tuple[Any, ...], arrays: Sequence[Var]) -> bool:
    """Whether an index is integer arrays on the leading axes, as in `table[ids]` or `x[rows, labels]`."""
    return all(item is ARRAY for item in template) and all(
        x.dtype.kind in "iu" and x.dtype != np.uint64 for x in arrays
    )


def _pick(table: Place, arrays: Sequence[Place], rows: Place, statement: str) -> Kernel:
    """Run `statement` on each picked element of `table` and its partner in `rows`, checking each index."""
    kernel, rest = Kernel(), range(len(arrays), len(table.shape))
    leading = range(len(rows.shape) - len(rest))
    shape = _axes(rows, leading).shape
    outer, (row, *at) = kernel.loops(shape, [_axes(rows, leading), *(x.stretched(shape) for x in arrays)])
    tails = [_axes(table, rest), _axes(rows, range(len(leading), len(rows.shape)))]
    inner, (of_table, of_rows) = kernel.loops(tails[0].shape, tails, "k")
    body = ["start = 0"]
    for array, index, n, stride in zip(arrays, at, table.shape, table.strides, strict=False):
        body += [
            f"j = np.int64({kernel.pointer(array)}[{index}])",
            f"if j < -{n} or j >= {n}: return 1",
            f"start += (j + {n} if j < 0 else j) * {stride}",
        ]
    line = statement.format(
        table=f"{kernel.pointer(table)}[start + {of_table}]", rows=f"{kernel.pointer(rows)}[{row} + {of_rows}]"
    )
    return kernel.finish(_nest(outer, body + _nest(inner, [line])))


def _scatter(var: Var, layout: Layout) -> list[Kernel] | None:
    kernels = [_move(layout[var], None)]
    for template, g, arrays in pieces_of(var.args, var.static["templates"]):
        if not arrays:
            kernels.append(_move(layout[var].indexed(template), layout[g], "+="))
        elif _picks_rows(template, arrays):
            kernels.append(_pick(layout[var], [layout[x] for x in arrays], layout[g], "{table} += {rows}"))
        else:
            return None
    return kernels


def _concatenate(var: Var, layout: Layout) -> list[Kernel]:
    kernels, start, axis = [], 0, var.static["axis"]
    for piece in var.args:
        stop = start + piece.shape[axis]
        kernels.append(_move(layout[var].indexed(along(axis, slice(start, stop))), layout[piece]))
        start = stop
    return kernels


def standalone(var: Var, layout: Layout) -> list[Kernel] | None:
    """The kernels of an op that is not elementwise; None if it is left to NumPy."""
    if not _is_loopable(var):
        return None
    assert var.op is not None
    name = var.op.name
    if name == "sum" or (name in ("max", "min") and var.dtype.kind != "b"):
        return _reduce(var, name, layout)
    if name == "concatenate":
        return _concatenate(var, layout)
    if name == "scatter_add" and var.dtype.kind == "f":
        return _scatter(var, layout)
    if name == "index" and _picks_rows(var.static["template"], var.args[1:]):
        return [_pick(layout[var.args[0]], [layout[x] for x in var.args[1:]], layout[var], "{rows} = {table}")]
    return None

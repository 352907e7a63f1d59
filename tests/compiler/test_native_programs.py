"""Random native programs, at sizes that reach its vectors, tiles and parts, and for other processors."""

import re
from contextlib import suppress

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import settings
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import grad, jit, scan, value_and_grad
from autograd.compiler.native import driver, fuse, kernel, loops, machine, products

# Each takes two earlier values and a number. One that does not fit the shapes is skipped.
STEPS = [
    lambda a, b, k: a + b,
    lambda a, b, k: a * b / (2 + b * b),
    lambda a, b, k: np.tanh(a) ** (k % 4),
    lambda a, b, k: np.where(b > 0.1, np.sin(a), np.log(2 + np.cos(b))),
    lambda a, b, k: np.mean(a, k % a.ndim, keepdims=k > 3),
    lambda a, b, k: np.mean(a, (0, -1)),
    lambda a, b, k: a - np.max(a + np.linspace(0, 1, a.size).reshape(a.shape), k % a.ndim, keepdims=True),
    lambda a, b, k: np.tanh(a @ b / a.shape[-1] + 0.5),
    lambda a, b, k: a @ b.mT / a.shape[-1],
    lambda a, b, k: a.mT @ b / a.shape[-2],
    lambda a, b, k: a.T,
    lambda a, b, k: a.reshape(-1, a.shape[k % a.ndim]),
    lambda a, b, k: a[k % 3 :: (1, -1, 2)[k // 3]],
    lambda a, b, k: a[..., 1:] - a[..., :-1],
    lambda a, b, k: a[..., np.arange(k + 1) * 3 % a.shape[-1] - 1],
    lambda a, b, k: a[np.arange(k + 1) % len(a), -1 - np.arange(k + 1) % a.shape[1]],
    lambda a, b, k: a[(None, ...)[k % 2], np.arange(k + 1) % a.shape[0], -1],
    lambda a, b, k: np.concatenate([a, b], k % 2 - 1),
    lambda a, b, k: sliding_window_view(a, 3, k % a.ndim),
    lambda a, b, k: np.cumsum(a, -1) / a.shape[-1],
]


def random_program(seed):
    """A function that gives a value and gradients, and arguments for it."""
    rng = np.random.default_rng(seed)
    m, n = rng.choice([1, 2, 3, 7, 10, 16, 33, 50, 131], 2)
    shapes = [(m, n), [(n, m), (m, n), (n,), (m, 1), (3, m, n), (n, n)][rng.integers(6)]]
    args = [rng.uniform(-1, 1, shape) for shape in shapes]
    values, kept = [*args], []
    while len(kept) < 6:
        step, (i, j), k = rng.choice(STEPS), rng.integers(len(values), size=2), int(rng.integers(9))
        with suppress(ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError):
            if 0 < np.size(result := step(values[i], values[j], k)) < 60_000:
                values.append(result)
                kept.append((step, i, j, k))

    def f(*values):
        for step, i, j, k in kept:
            values = (*values, step(values[i], values[j], k))
        return sum(np.sum(np.sin(np.arange(1.0, y.size + 1)).reshape(y.shape) * y) for y in values[2:])

    return value_and_grad(f, (0, 1)), args


def check_random_program(seed):
    """Gives the compiled results, once they have proved equal to the eager ones, and the listing."""
    f, args = random_program(seed)
    compiled = jit(f, "native")
    (value, gradients), (expected, expected_gradients) = compiled(*args), f(*args)
    for a, b in zip((value, *gradients), (expected, *expected_gradients), strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-9, strict=True, err_msg=f"seed {seed}")
    return [value, *gradients], compiled.source


def forget_plans():
    loops._plan.cache_clear()
    products._best_tile.cache_clear()


@pytest.fixture(params=[(16, 32), (32, 16), (64, 32)], ids=["NEON", "AVX2", "AVX-512"])
def first_seed(request, monkeypatch):
    """Plans are made for each kind of registers, and small work is treated as large. LLVM runs them anywhere."""
    monkeypatch.setattr(machine, "registers", lambda: request.param)
    monkeypatch.setattr(kernel, "CYCLES_PER_PART", 500)
    for name, value in {"_LONGEST_SUM": 64, "_BLOCK_BYTES": 4096, "_PACKED_FROM_USES": (2, 2)}.items():
        monkeypatch.setattr(products, name, value)
    forget_plans()
    yield request.param[0] * 10_000
    forget_plans()


def test_random_programs_equal_eager(first_seed):
    for seed in range(settings.default.max_examples // 5):
        check_random_program(first_seed + seed)


def check_random_product(seed):
    rng = np.random.default_rng(seed)
    (m, k, n), dtype = rng.choice([1, 2, 3, 5, 8, 13, 24, 47, 64, 90, 150], 3), rng.choice(["f4", "f8"])
    layouts = [
        lambda x: x,
        lambda x: x.mT.copy().mT,
        lambda x: x[..., ::-1],
        lambda x: np.broadcast_to(x[..., :1], x.shape),
    ]
    of_a, of_b = rng.choice(layouts, 2)
    a, b, c = (
        rng.integers(-9, 9, (*[(), (), (2,)][rng.integers(3)], *x)).astype(dtype) for x in ((m, k), (k, n), (n,))
    )

    def f(a, b, c):
        return np.maximum(of_a(a) @ of_b(b) + c.reshape(-1)[:n], 0), a @ b.reshape(-1)[:k], a.reshape(-1)[:k] @ b

    for actual, expected in zip(jit(f, "native")(a, b, c), f(a, b, c), strict=True):
        assert_array_equal(actual, expected, strict=True, err_msg=f"seed {seed}")


def test_products_of_any_shape_and_layout(first_seed):
    for seed in range(settings.default.max_examples // 2):
        check_random_product(first_seed + seed)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_transposed_operand_is_turned_in_squares(first_seed, dtype):
    rng, f, turned = np.random.default_rng(first_seed), jit(lambda a, b: a @ b.mT, "native"), 0
    for k, n in ((5, 7), (16, 64), (37, 10), (21, 83)):
        a, b = (rng.integers(-9, 9, (2, rows, k)).astype(dtype) for rows in (96, n))
        assert_array_equal(f(a, b), a @ b.mT)
        turned += "in squares" in f.source
    assert turned or (machine.registers()[0], dtype) == (16, "f8")  # two lanes make no square


def training_step(sizes, batch):
    model = nn.MLP(sizes, nn.tanh, rng=0, dtype=np.float32)
    opt = nn.SGD(model.parameters(), 0.1)

    def step(x, y):
        opt.zero_grad()
        nn.cross_entropy(model(x), y).backward()
        opt.step()

    compiled = jit(step, "native")
    compiled(np.ones((batch, sizes[0]), np.float32), np.zeros(batch, int))
    return compiled


@pytest.mark.parametrize(
    ("processor", "multiply_add"),
    [
        (("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), r"fmla\s+v\d+\.4s"),
        (("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma"), r"vfmadd\d+ps.*ymm"),
        (("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"), r"vfmadd\d+ps.*zmm"),
    ],
    ids=["NEON", "AVX2", "AVX-512"],
)
def test_kernels_can_be_emitted_for_other_processors(processor, multiply_add, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    here, processor, prepare, assembly = machine.host(), machine.Processor(*processor), machine.prepare, []

    def prepare_both(text, _):
        module, target = prepare(text, processor)
        assembly.append(target.emit_assembly(module))
        return prepare(text, here)

    monkeypatch.setattr(machine, "host", lambda: processor)
    monkeypatch.setattr(machine, "prepare", prepare_both)
    forget_plans()
    training_step([20, 64, 3], 24)
    forget_plans()
    machine.prepare("\n".join(driver.module().values()), processor)
    assert re.search(multiply_add, assembly[0]) and "deltagrad_launch" in assembly[1]


def test_elementwise_work_joins_products_and_reductions():
    def f(x, w, b):
        return np.tanh(x @ w + b), ((x - 1) ** 2).sum(1)

    compiled = jit(f, "native")
    compiled(np.ones((24, 5)), np.ones((5, 32)), np.ones(32))
    assert compiled.source.count("#   kernel") == 2


def swap_and_mix(carry, x):
    a, b = carry
    return (b[::-1], np.sin(a * x[0]) + b[0]), (a, x, a @ b)


def large_steps(carry, x):
    a, b = carry
    return (b, np.tanh(np.outer(a, b) + x[0]).mean(0)), None


def nested(carry, x):
    return scan(swap_and_mix, carry, x[:, None])[0], None


def with_a_sort(carry, x):
    a, b = carry
    return (b, np.sort(a * x[0])), a


@pytest.mark.parametrize(("body", "size"), [(swap_and_mix, 3), (large_steps, 150), (nested, 2), (with_a_sort, 3)])
def test_a_scan_and_its_gradient_are_one_run_unless_the_body_needs_numpy(body, size):
    def f(a, xs):
        (a, b), ys = scan(body, (a, a + 1), xs.T[::-1])
        return (a * b).sum() + (0 if ys is None else (ys[0] ** 2).sum())

    rng, both = np.random.default_rng(0), value_and_grad(f, (0, 1))
    args, compiled = (rng.normal(size=size), rng.normal(size=(2, 7))), jit(both, "native")
    (value, gradients), (expected, expected_gradients) = compiled(*args), both(*args)
    for a, b in zip((value, *gradients), (expected, *expected_gradients), strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-12)
    in_machine_code = compiled.source.count("# kernels") == 1 and "each step of" not in compiled.source
    assert in_machine_code == (body is not with_a_sort)


def test_a_long_irregular_trace_makes_few_kernels(monkeypatch):
    monkeypatch.setattr(fuse, "_MOST_FUSED_OPS", 200)
    choices = np.random.default_rng(0).integers(4, size=2500).tolist()

    def f(x):
        y = x
        for k, choice in enumerate(choices):
            y = (y * 0.999, y + 1 / (k + 1), y - x * 1e-3, y / 1.001)[choice]
        return (y * y).sum()

    slope, x = jit(grad(f), "native"), np.ones(3)
    assert_allclose(slope(x), grad(f)(x))
    assert 0 < slope.source.count("\nkernel") < 30

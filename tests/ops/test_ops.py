"""Every operation, through the table in samples."""

import gc
import warnings
import zlib

import numpy as np
import pytest
from samples import SAMPLES

from autograd import GradcheckError, Tensor, TraceError, explain, grad, gradcheck, jit, value_and_grad
from autograd.arrays.dispatch import FUNCTIONS
from autograd.arrays.history import ancestry
from autograd.arrays.parts import Part
from autograd.engine.primitive import Primitive, node_of
from autograd.transforms.tree import leaves

# Every op with a rule of ours, but for those that only stand for a graph. Tests of copies and of jit see to them.
PRIMITIVES = {
    op.name: op
    for op in gc.get_objects()
    if issubclass(type(op), Primitive)
    and not op.facts.custom
    and op.name not in ("lost graph", "outside", "deep copy", "edited")
    if (rule := next(filter(None, op.rules), op.forward)) and "test" not in str(getattr(rule, "__module__", ""))
    if op.name not in ("item", "expect", "float", "scan", "unknown", "slopeless")
}
PRIMITIVES = dict(sorted(PRIMITIVES.items()))  # the collector's order differs from process to process
every_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=list(SAMPLES))
COMPILED = {name: sample for name, sample in SAMPLES.items() if sample.compiles}


def arrays(tree):
    return [x.numpy() if isinstance(x, Tensor) else np.asarray(x) for x in leaves(tree)]


def tensors(args):
    return [Tensor(x, requires_grad=x.dtype.kind in "fc") for x in args]


def floats(args):
    return tuple(k for k, x in enumerate(args) if x.dtype.kind in "fc")


def assert_same(actual, expected, rtol):
    for a, e in zip(arrays(actual), arrays(expected), strict=True):
        np.testing.assert_allclose(a, e, rtol=rtol, atol=rtol, strict=True)


def weighted(f):
    """A scalar function: f's results under a fixed, signed and uneven incoming gradient."""

    def scalar(*args):
        total = 0.0
        for y in leaves(f(*args)):
            weights = np.sin(np.arange(1.0, np.size(y) + 1) * 12.9898).reshape(np.shape(y))
            total = total + np.sum((y * (weights + 1j * weights**2)).real if np.iscomplexobj(y) else y * weights)
        return total

    return scalar


@every_sample
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-12), (np.float32, 2e-5)])
def test_value_shape_and_dtype_are_numpys(sample, dtype, rtol):
    args = sample.arguments(0, dtype)
    assert_same(sample.f(*tensors(args)), sample.reference(*args), rtol)


@every_sample
def test_gradient_against_differences_of_numpy(sample):
    """Independent of gradcheck: only NumPy's own function is differenced."""
    args, h = sample.arguments(1), 1e-6
    gradients = grad(weighted(sample.f), floats(args))(*args)
    for k, gradient in zip(floats(args), gradients, strict=True):
        step = np.random.default_rng(k).normal(size=args[k].shape)
        up, down = (weighted(sample.reference)(*args[:k], args[k] + s * step, *args[k + 1 :]) for s in (h, -h))
        assert np.sum(gradient * step) == pytest.approx((up - down) / (2 * h), rel=1e-6, abs=1e-6)


@every_sample
def test_gradcheck_at_first_and_second_order(sample):
    args = sample.arguments(2)
    if floats(args):
        assert gradcheck(sample.f, *args, order=2)


@every_sample
def test_float32_gradients(sample):
    narrow = sample.arguments(3, np.float32)
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in narrow]
    gradients = grad(weighted(sample.f), floats(wide))
    assert_same(gradients(*narrow), [g.astype(np.float32) for g in gradients(*wide)], 5e-4)


def with_gradients(sample):
    scalar = weighted(sample.f)
    return lambda *args: (sample.f(*args), sample.f(*map(Tensor, args)), grad(scalar, floats(args))(*args))


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_equals_eager_on_fresh_inputs(name, backend):
    sample = COMPILED[name]
    dtype, rtol = [(np.float64, 1e-12), (np.float32, 2e-5)][zlib.crc32(name.encode()) % 2]
    f = with_gradients(sample)
    compiled = jit(f, backend)
    for seed in (4, 5):
        args = sample.arguments(seed, dtype)
        assert_same(compiled(*args), f(*args), rtol)
    assert compiled.compilations == 1


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - COMPILED.keys()))
def test_what_depends_on_values_is_refused(name):
    sample = SAMPLES[name]
    for attempt in (jit(sample.f), lambda *args: explain(weighted(sample.f), *args)):
        with pytest.raises(TraceError, match=r"depends on values|that varies"):
            attempt(*sample.arguments(0))


@pytest.mark.parametrize("sample", COMPILED.values(), ids=list(COMPILED))
def test_explained_source_equals_the_engine_on_fresh_inputs(sample):
    f, module = weighted(sample.f), {}
    exec(explain(f, *sample.arguments(6)), module)
    args = sample.arguments(7)
    assert_same(module["value_and_grad"](*args), value_and_grad(f, floats(args))(*args), 1e-12)


def takes_complex(sample):
    """Whether NumPy itself does."""
    if sample.reference is not sample.f or not sample.in_complex:
        return False
    try:
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            sample.f(*sample.arguments(0, complex))
    except (TypeError, ValueError, np.exceptions.ComplexWarning):
        return False
    return bool(floats(sample.arguments(0)))


COMPLEX = {name: sample for name, sample in SAMPLES.items() if takes_complex(sample)}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_values_and_two_orders_of_gradients(name):
    sample, h = COMPLEX[name], 1e-6
    narrow, args = sample.arguments(0, np.complex64), sample.arguments(1, complex)
    assert_same(sample.f(*tensors(narrow)), sample.f(*narrow), 2e-5)
    assert_same(sample.f(*tensors(args)), sample.f(*args), 1e-12)
    steps = [d if x.dtype.kind == "c" else 0 for x, d in zip(args, sample.arguments(2, complex), strict=True)]
    first = weighted(sample.f)
    for f in (first, weighted(grad(first, floats(args)))):
        gradients = grad(f, floats(args))(*args)
        slope = sum(np.vdot(g, steps[k]).real for k, g in zip(floats(args), gradients, strict=True))
        up, down = (f(*[x + s * d if np.any(d) else x for x, d in zip(args, steps, strict=True)]) for s in (h, -h))
        assert slope == pytest.approx((up - down) / (2 * h), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("name", [name for name in COMPLEX if name in COMPILED])
def test_complex_compiled_equals_eager(name):
    sample = COMPLEX[name]
    f = value_and_grad(weighted(sample.f), floats(sample.arguments(0)))
    compiled = jit(f, ["numpy", "native"][zlib.crc32(name.encode()) % 4 == 0])
    for seed in (4, 5):
        args = sample.arguments(seed, complex)
        assert_same(compiled(*args), f(*args), 1e-11)


@pytest.fixture(scope="module")
def usage():
    """For each rule, as (primitive, position), the samples and orders that need it; and all that is called."""
    users, called = {}, set()

    def spy(function, key):
        def spying(*args, **kwargs):
            called.add(key)
            return function(*args, **kwargs)

        return spying

    with pytest.MonkeyPatch.context() as patch:
        for key, ours in FUNCTIONS.items():
            if not isinstance(ours, Primitive):
                patch.setitem(FUNCTIONS, key, spy(ours, key))
        for op in PRIMITIVES.values():
            patch.setattr(op, "forward", spy(op.forward, op))
        for order in (1, 2):  # some primitives occur only in the rules of others
            for sample in SAMPLES.values():
                args = sample.arguments(2)
                f = sample.f if order == 1 else grad(weighted(sample.f), floats(args))
                for node in ancestry(node_of(y) for y in leaves(f(*tensors(args))) if isinstance(y, Tensor)):
                    op = node.op
                    for position in node.parents:
                        called.add(op)
                        users.setdefault((op.name, 0 if op.variadic else position), []).append((sample, order))
    return users, called


RULES = [
    (name, k) for name, op in PRIMITIVES.items() for k, rule in enumerate(op.rules) if rule and op.facts.stands_alone
]


def test_every_op_has_a_sample(usage):
    users, called = usage
    assert [key for key, ours in FUNCTIONS.items() if key not in called and ours not in called] == []
    assert [name for name, op in PRIMITIVES.items() if op not in called] == []
    assert [rule for rule in RULES if rule not in users] == []


def spoiled(result):
    if isinstance(result, Part):
        result.pieces = [piece._replace(gradient=spoiled(piece.gradient)) for piece in result.pieces]
        return result
    if isinstance(result, (list, tuple)):
        return [spoiled(x) for x in result]
    return result if result is None or result.dtype == bool else result * 1.01


@pytest.mark.parametrize(("name", "position"), RULES)
def test_gradcheck_names_a_rule_that_is_one_percent_off(name, position, usage, monkeypatch):
    op = PRIMITIVES[name]
    rules, sound = list(op.rules), op.rules[position]
    rules[position] = lambda *args, **static: spoiled(sound(*args, **static))
    monkeypatch.setattr(op, "rules", rules)
    with pytest.raises(GradcheckError, match=f"the rule of {name} is wrong") as caught:
        for sample, order in usage[0][name, position]:  # in some, the rule gives only zeros
            gradcheck(sample.f, *sample.arguments(2), order=order)
    assert caught.value.op == name

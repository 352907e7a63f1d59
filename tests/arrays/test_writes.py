"""Writes mean what they mean in NumPy: through aliases and views, with or without a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import SAMPLES

import nn
from autograd import Tensor, TraceError, explain, grad, gradcheck, hessian, jit, no_grad, value_and_grad
from autograd.arrays.history import ancestry
from autograd.transforms.tree import leaves

X = np.array([1.0, 2.0])


def leaf(data, **options):
    return Tensor(data, requires_grad=True, **options)


def triple(v):
    v *= 3


def through_a_helper(x):
    u = x * 1
    triple(u)
    return np.sum(u * u)


def through_a_view(x):
    u = x * 1
    triple(u[:1])
    return np.sum(u * u)


def into_the_argument(x):
    triple(x[1:])
    return np.sum(x * x)


@pytest.mark.parametrize(
    ("f", "value", "gradient"),
    [(through_a_helper, 45, [18, 36]), (through_a_view, 13, [18, 4]), (into_the_argument, 37, [2, 36])],
)
def test_a_write_shows_through_aliases_and_views(f, value, gradient, maybe_jit):
    x, module = X.copy(), {}
    exec(explain(f, x), module)
    for actual in (maybe_jit(value_and_grad(f, (0,)))(x), module["value_and_grad"](x)):
        assert (actual[0], actual[1][0].tolist()) == (value, gradient)
    assert gradcheck(f, x, order=2)
    assert_array_equal(x, X)


def test_a_skip_connection_has_one_value_recording_or_not():
    layer = nn.Linear(2, 2, rng=0)

    def f(x):
        skip = h = layer(x)
        h += layer(h)
        return (h + skip).numpy()

    w, b = layer.weight.numpy(), layer.bias.numpy()
    for actual in (f(X), no_grad()(f)(X)):
        assert_allclose(actual, 2 * (w @ X + b + w @ (w @ X + b) + b))


@pytest.mark.parametrize("width", [2, 3000])
def test_a_parameter_is_updated_through_its_rows(width):
    w = leaf(np.full((9, width), 4.0))
    flipped, before = w[::-1], (w * w).sum()
    with no_grad():
        for row in w:
            row /= 2
    w[0].data[:] = 0
    w[1].data = np.ones(width)
    assert w[:, 0].tolist() == flipped[::-1, -1].tolist() == [0, 1, *[2] * 7]
    (before + (flipped[0] * w[2]).sum()).backward()
    assert w.grad[:, 0].tolist() == [8, 8, 10, 8, 8, 8, 8, 8, 10]


def test_a_result_of_no_axes_is_a_scalar_and_a_constructed_one_is_an_array():
    x, ts, zero = leaf(X), [], Tensor(0.0)
    with no_grad():
        t = x.sum()
        for _ in range(3):
            t += 1
            ts.append(t)
    assert [t.item() for t in ts] == [4, 5, 6]
    alias, view = zero, zero[None]
    zero += x[1]
    assert alias.item() == view.item() == 2
    with pytest.raises(TypeError, match="scalar"):
        t[...] = 0


def test_the_target_keeps_its_shape_and_dtype():
    a = leaf(np.ones(3), dtype=np.float32) * 1
    a += np.ones(3)
    a[0] = leaf(5.0)
    assert a.dtype == np.float32
    counts = Tensor([1, 2])
    counts[0] = 2.9
    for target, write, error, message in [
        (a, lambda: a.__iadd__(np.ones((3, 1))), ValueError, r"\(3, 3\).*\(3,\)"),
        (a, lambda: a.__setitem__(slice(2), np.ones(3)), ValueError, r"\(3,\).*\(2,\)"),
        (a, lambda: a.__setitem__(3, 0), IndexError, "out of bounds"),
        (a, lambda: np.broadcast_to(a, (2, 3))[0].fill(0), ValueError, "read-only"),
        (counts, lambda: counts.__iadd__(0.5), TypeError, "float64.*int64"),
        (counts, lambda: counts.__setitem__(0, a[0]), TypeError, "int64.*Start it with floats"),
    ]:
        with pytest.raises(error, match=message):
            write()
        assert target.tolist() == ([5, 2, 2] if target is a else [2, 2])


def test_a_leaf_and_its_views_are_not_written_to_while_recording():
    w = leaf(np.eye(2))
    with no_grad():
        unrecorded = w[0]
    for target in (w, w.T[0], w.reshape(-1), unrecorded):
        with pytest.raises(RuntimeError, match=r"leaf.*no_grad"):
            target[0] = 5
    h = w * 1
    with no_grad():
        unrecorded = h[0]
    with pytest.raises(RuntimeError, match="made under no_grad"):
        unrecorded *= 2
    assert w.tolist() == h.tolist() == [[1, 0], [0, 1]]


def test_what_is_written_under_no_grad_is_a_constant():
    x = leaf(X)
    y = x * 2
    with no_grad():
        y[0] = x[1]
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([2, 4], [0, 2])


def test_earlier_readers_keep_the_old_values():
    x = leaf(X)
    y = np.exp(x)
    before = (y * y).sum()
    y[:] = 0
    before.backward()
    assert_allclose(x.grad, 2 * np.exp(2 * X))


def test_with_a_repeated_index_the_last_value_wins():
    def f(v):
        y = np.zeros(2, like=v)
        y[[0, 1, 0]] = v
        return y @ [1, 10]

    value, gradient = value_and_grad(f)(np.array([1.0, 2, 3]))
    assert (value, gradient.tolist()) == (23, [0, 10, 1])


def masked_afterwards(x):
    y = x * np.log(x)
    y[x <= 0] = 0
    return y


def overwritten_twice(x):
    y = np.zeros_like(x)
    y[:] = np.log(x) * x
    y[0] = 1 / x[0]
    y[:1] = 0
    return y


UNCOUNTED = {  # each is x·log(x) at 1, and does not use the 0 before it
    "masked afterwards": masked_afterwards,
    "overwritten twice": overwritten_twice,
    "not indexed": lambda x: (x * np.log(x))[1],
    "not gathered": lambda x: np.tanh(x * np.log(x))[[1]],
    "a row of a product": lambda x: ((x * np.log(x))[:, None] @ x[None, 1:] / x[1])[1],
    "a row of a maximum": lambda x: np.stack([x * np.log(x), x - 9], 1).max(1)[1:],
    "a running sum": lambda x: (x * np.log(x))[::-1].cumsum()[0],
    "a diagonal": lambda x: np.diagonal(np.log(np.diag(x[[1, 1]])) * x[1])[0],
}


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("f", UNCOUNTED.values(), ids=list(UNCOUNTED))
def test_an_element_that_does_not_count_contributes_nothing(f, maybe_jit):
    x = np.array([0.0, 1.0])
    assert_allclose(maybe_jit(grad(lambda x: f(x).sum()))(x), [0, 1])
    assert_allclose(maybe_jit(hessian(lambda x: f(x).sum()))(x), [[0, 0], [0, 1]])


def test_pair_distances_from_a_triangle():
    def total_distance(x):
        return np.sqrt(((x[:, None] - x) ** 2).sum(-1))[np.triu_indices(len(x), 1)].sum()

    assert_allclose(grad(total_distance)(np.array([[0.0, 0], [3, 4]])), [[-0.6, -0.8], [0.6, 0.8]])


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=list(SAMPLES))
def test_a_result_is_a_view_just_where_numpys_is(sample):
    arrays = sample.arguments(0)
    tensors = [Tensor(x) for x in arrays]
    expected, actual = leaves(sample.f(*arrays) if sample.reference is sample.f else ()), leaves(sample.f(*tensors))
    for x in (*arrays, *tensors):
        x[...] = 1
    for a, e in zip(actual, expected, strict=False):
        assert_allclose(a, e, atol=1e-12)


def heat(u, k):
    u = u.copy()
    inside = u[1:-1]
    for _ in range(3):
        inside[:, 1:-1] += k * (u[2:, 1:-1] + u[:-2, 1:-1] + inside[:, 2:] + inside[:, :-2] - 4 * inside[:, 1:-1])
        u[0] = u[1]
        u[:, -1] = 0
    return np.sum(u**2)


@pytest.mark.parametrize("size", [6, 60])
def test_a_stencil_is_recorded_with_slices_and_no_gathers(size, backend):
    u = np.random.default_rng(0).normal(size=(size, size))
    nodes = ancestry([heat(leaf(u), 0.1).node])
    assert not any(np.ndim(x) and x.dtype.kind in "iu" for node in nodes for x in node.values)
    assert "int64" not in explain(heat, u, 0.1)
    step = np.cos(u)
    slope = np.sum(jit(grad(heat), backend)(u, 0.1) * step)
    assert slope == pytest.approx((heat(u + 1e-3 * step, 0.1) - heat(u - 1e-3 * step, 0.1)) / 2e-3)


class TestCompiled:
    def test_a_captured_tensor_and_its_view(self, backend):
        state = Tensor(np.zeros((2, 2)))
        column = state[:, 0]

        def f(x):
            state[0] += x
            column[1] += 1
            return column * 1

        compiled = jit(f, backend)
        assert [compiled(X).tolist() for _ in range(3)] == [[1, 1], [2, 2], [3, 3]]
        assert (state.tolist(), column.tolist(), compiled.compilations) == ([[3, 6], [3, 0]], [3, 3], 1)

    def test_slices_of_a_tensor_share_a_program_unless_it_writes_to_their_base(self, backend):
        data, other = Tensor(np.arange(6.0)), Tensor(np.zeros(6))

        def f(batch):
            other[:] += 1
            return batch.sum()

        compiled = jit(f, backend)
        assert [compiled(data[k : k + 2]).item() for k in range(3)] == [1, 3, 5] and compiled.compilations == 1
        for attempt in (lambda: compiled(other[:2]), lambda: jit(triple, backend)(data[:2])):
            with pytest.raises(TraceError, match="view of a Tensor"):
                attempt()
        assert (other[0].item(), data[1].item()) == (3, 1)

    def test_whether_a_reshape_is_a_view_follows_the_arguments_layout(self, backend):
        def f(x):
            y = x * 1
            y.reshape(-1)[1] = 0
            return y

        compiled, x = jit(f, backend), np.ones((2, 3))
        for argument in (x, np.asfortranarray(x), x):
            assert_array_equal(compiled(argument), f(argument))

    def test_state_that_took_on_a_graph_says_so_later(self, backend):
        w, mean = nn.Parameter(X), Tensor(np.zeros(2))
        jit(lambda: mean.__iadd__(w), backend)()
        assert mean.tolist() == [1, 2]
        with pytest.raises(RuntimeError, match="left behind"):
            (mean * w).sum().backward()


def test_a_captured_view_of_an_argument_stays_with_its_base(maybe_jit):
    a, b = Tensor([1.0, 2.0]), Tensor([10.0, 20.0])
    first = a[:1]
    f = maybe_jit(lambda t: t * first)
    assert [f(t).tolist() for t in (a, b, a)] == [[1, 2], [10, 20], [1, 2]]


def test_an_edit_of_a_views_data_reaches_the_base(maybe_jit):
    w = Tensor(np.ones((2, 2)), requires_grad=True)

    @maybe_jit
    def halve_the_first_row():
        w[0].data[:] /= 2

    halve_the_first_row(), halve_the_first_row()
    assert w.tolist() == [[0.25, 0.25], [1, 1]]


def test_a_view_thaws_with_its_base():
    w = Tensor([1.0, 2.0])
    v = w.T
    w.requires_grad = True
    ((v * v).sum() + w.sum()).backward()
    assert_array_equal(w.grad, [3, 5])


def test_a_write_through_asarray_reaches_the_tensor():
    t = Tensor([1.0, 2.0])
    np.asarray(t)[0] += 5
    assert t.tolist() == [6, 2]


@pytest.mark.parametrize(("value", "error"), [([300, 1], OverflowError), (np.float64("nan"), ValueError)])
def test_numbers_that_do_not_fit_are_refused_as_in_numpy(value, error):
    for target in (np.zeros(2, np.int8), Tensor(np.zeros(2, np.int8))):
        with pytest.raises(error):
            target[:] = value


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("shuffle", [np.random.default_rng(0).shuffle, np.random.RandomState(0).shuffle])
def test_numpys_shuffle_loses_no_rows(shuffle):
    t = Tensor(np.arange(10).reshape(5, 2))
    with pytest.raises(TypeError, match="permutation"):
        shuffle(t)
    assert_array_equal(t.numpy().ravel(), range(10))
    shuffle(column := t[:, 0])
    assert sorted(column.tolist()) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3,), (2, 1)])
def test_a_result_of_a_broadcast_lies_as_numpys_does(order, shape):
    def f(x):
        y = np.broadcast_to(np.ones(shape), (2, 3)) * (x if order == "C" else x.T.copy().T)
        y.ravel()[0] = 9
        return y

    x = np.arange(6.0).reshape(2, 3)
    assert_array_equal(f(Tensor(x, requires_grad=True)).numpy(), f(x))


def test_a_row_may_be_copied_by_a_call():
    t = Tensor([[1], [2], [3]])
    t.__setitem__(0, t[2])
    assert t.tolist() == [[3], [2], [3]]

"""detect_nan finds the step that went wrong, and lets pass what was in the data."""

import numpy as np
import pytest

import nn
from autograd import Tensor, detect_nan, grad, jacobian, no_grad, primitive, vmap


def test_forward(maybe_jit):
    f = maybe_jit(lambda x: np.log(x - 1) * 2)
    expected = (
        r'(?s)log made nan at index \[1\].*which is -0\.5 there.*test_detect_nan.py", line \d+\n.*np\.log\(x - 1\)'
    )
    with detect_nan(), pytest.raises(FloatingPointError, match=expected):
        f(Tensor([2.0, 0.5]))


def test_backward_points_at_the_forward_line():
    x = Tensor([4.0, 0.0], requires_grad=True)
    with detect_nan():
        y = np.sqrt(x)
        with pytest.raises(FloatingPointError, match=r"(?s)backward pass of sqrt.*made inf.*y = np\.sqrt\(x\)"):
            y.sum().backward()
    assert x.grad is None


def test_a_mask_may_pass_through_but_not_turn_into_nan():
    x = Tensor([0.0, 0.0], requires_grad=True)
    with detect_nan():
        masked = x + [0, -np.inf]  # noqa: RUF005
        nn.cross_entropy(masked, 0).backward()
        with pytest.raises(FloatingPointError, match="multiply made nan"):
            masked * 0
        with pytest.raises(FloatingPointError, match=r"exp made inf at index \[0\]"):
            np.exp(masked + 1000)
    assert x.grad.tolist() == [0, 0]


def test_sound_code_is_unchanged_at_second_order():
    with detect_nan():
        assert grad(grad(lambda x: np.where(x > 0, np.sqrt(x), x**3)))(0.0) == 0


def single(*values):
    return Tensor(values, True, dtype=np.float32, name="w")


# NumPy warns of these overflows too, just ahead of the error.
quietly = pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
BIG = np.float32(3e38)
SUMS = {
    "two uses": lambda w: (w * BIG).sum() + (w * BIG).sum(),
    "two reads of an element": lambda w: w[0] * BIG + w[0] * BIG,
    "a repeated index": lambda w: (w[[0, 0]] * BIG).sum(),
    "a broadcast under a mask": lambda w: np.where([[True], [True]], w * BIG, 0).sum(),
    "a broadcast": lambda w: (w * np.full((2, 1), BIG)).sum(),
    "a result on the way": lambda w: ((u := w + 0) * BIG).sum() + (u * BIG).sum(),
    "a cast": lambda w: (w.astype(np.float64) * 1e300).sum(),
    "a promotion": lambda w: (w * np.array([1e300])).sum(),
    "a promotion in where": lambda w: (np.where([True], w, np.zeros(1)) * 1e300).sum(),
    "a promotion in concatenate": lambda w: (np.concatenate([w, np.zeros(1)]) * 1e300).sum(),
}


@quietly
@pytest.mark.parametrize("f", SUMS.values(), ids=list(SUMS))
def test_an_overflow_while_gradients_are_summed_or_cast(f):
    w, other = single(1e-30), single(1.0)
    for run in (
        lambda: f(w).backward(),
        lambda: grad(f)(w.numpy()),
        no_grad()(lambda: grad(lambda x: f(x) + other)(w)),
    ):
        with detect_nan(), pytest.raises(FloatingPointError, match=r"(adding up|backward pass|scatter_add).*made inf"):
            run()
    with detect_nan(), pytest.raises(FloatingPointError, match="made inf"):
        grad(lambda x: f(x) + other[0])(w)  # which records the backward pass
    assert w.grad is None


@quietly
def test_an_overflow_while_gradients_accumulate():
    w = single(1.0)
    with detect_nan():
        (w * BIG).backward()
        with pytest.raises(FloatingPointError, match=r"adding to the \.grad of w made inf"):
            (w * BIG).backward()
    assert w.grad == BIG


def by_hand(w):
    with no_grad():
        w -= 1e10 * w.grad


def through_data(w):
    w.data -= 1e10 * w.grad
    return w + 1


@quietly
@pytest.mark.parametrize(
    "step", [lambda w: nn.SGD([w], 1e10).step(), lambda w: nn.Adam([w]).step(), by_hand, through_data]
)
def test_an_overflow_while_gradients_are_applied(step):
    w = single(1.0, 1.0)
    w.grad = [1, 1e30]
    with detect_nan(), pytest.raises(FloatingPointError, match=r"(?s)update of .*inf at index \[1\].*test_detect_nan"):
        step(w)
    assert step is through_data or w.tolist() == [1, 1]


ROWS = {
    "sum": lambda x: x.sum(1),
    "cumsum": lambda x: np.cumsum(x, 1),
    "matmul": lambda x: x @ np.ones(2),
    "a primitive": primitive(lambda x: x.sum(1)),
}


@pytest.mark.parametrize("beside", [-np.inf, np.nan])
@pytest.mark.parametrize("f", ROWS.values(), ids=list(ROWS))
def test_an_overflow_beside_another_rows_bad_value(f, beside):
    with detect_nan():
        f(Tensor([[beside, 1], [2, 3]]))
        with pytest.raises(FloatingPointError, match=r"made inf at index \[1"):
            f(Tensor([[beside, 1], [1e308, 1e308]]))


def test_a_nan_beside_another_rows_nan():
    with detect_nan(), pytest.raises(FloatingPointError, match=r"softmax made nan at index \[1, 0\]"):
        nn.softmax(Tensor([[np.nan, 1], [-np.inf, -np.inf]]))


def test_a_backward_overflow_beside_another_rows_infinity():
    w = Tensor(np.full((2, 2), 1e-300), True)
    with detect_nan():
        y = w @ np.array([[1e300, 1], [1, -np.inf]])
        y.backward(np.ones((2, 2)))
        with pytest.raises(
            FloatingPointError, match=r"backward pass of matmul, for input 0, made inf at index \[0, 0\]"
        ):
            y.backward(np.full((2, 2), 1e10))


def test_bad_data_passes_through_a_whole_network():
    model = nn.Sequential(nn.Linear(2, 3, rng=0), nn.LayerNorm(3), nn.gelu, nn.Linear(3, 2, rng=0))
    x = Tensor(np.zeros((3, 2)))
    with detect_nan():
        x.data = [[np.nan, 1], [1, 2], [3, -1]]
        nn.cross_entropy(model(x), [0, 1, 0]).backward()
        with pytest.raises(FloatingPointError, match=r"the update of 0\.weight made nan"):
            nn.SGD(model.parameters(), 0.1).step()
    assert np.isnan(model[0].weight.grad).all() and np.isfinite(model[0].weight.numpy()).all()


def test_complex_numbers():
    z = Tensor([1j, 0], True)
    with detect_nan():
        y = np.sqrt(z)
        with pytest.raises(FloatingPointError, match=r"backward pass of sqrt.*at index \[1\]"):
            y.real.sum().backward()
        with pytest.raises(FloatingPointError, match=r"log made \(-inf\+0j\)"):
            np.log(z)


@pytest.mark.parametrize("slopes", [lambda f: vmap(grad(f)), lambda f: lambda x: jacobian(f)(x).diagonal()])
def test_batched_gradients_are_judged_rule_by_rule(slopes):
    x = np.array([4.0, 0.0] * 4)
    with detect_nan():
        assert slopes(lambda x: np.where(x > 0, np.sqrt(x), 3 * x))(x).tolist() == [0.25, 3] * 4
        with pytest.raises(FloatingPointError, match=r"backward pass of sqrt.*made inf"):
            slopes(np.sqrt)(x)

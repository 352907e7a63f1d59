"""Conv2d, max_pool2d, flatten and BatchNorm."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors.numpy import load_file

import nn
from autograd import Tensor, gradcheck

DATA = Path(__file__).parents[1] / "data"
IMAGES = np.random.default_rng(0).normal(size=(2, 2, 5, 4))


def test_a_cnn_follows_pytorchs_steps(maybe_jit):
    model = nn.Sequential(
        nn.Conv2d(2, 3, 1),
        partial(nn.max_pool2d, size=2),
        nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=(1, 2), bias=False),
        nn.BatchNorm(4),
        nn.relu,
        partial(nn.max_pool2d, size=(1, 2)),
        nn.flatten,
        nn.Linear(36, 5),
        nn.BatchNorm(5, momentum=0.3),
    )
    nn.load(model, DATA / "pytorch_cnn.safetensors")
    opt, answers = nn.SGD(model.parameters(), 0.05, 0.9), load_file(DATA / "pytorch_cnn_answers.safetensors")

    @maybe_jit
    def step(x, y):
        opt.zero_grad()
        x = Tensor(x, requires_grad=True)
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss, x.grad

    x, y = answers.pop("x"), answers.pop("y")
    losses, slopes = zip(*(step(x, y) for _ in range(5)), strict=True)
    ours = {"losses": [loss.item() for loss in losses], "x_grad": slopes[-1], "outputs": nn.predict(model, x)}
    ours |= model.state_dict()
    assert ours.keys() == answers.keys()
    for key, answer in answers.items():
        assert_allclose(ours[key], answer, atol=1e-10, strict=True, err_msg=key)


@pytest.mark.parametrize(("size", "stride", "padding"), [(1, 1, 0), (3, 2, 1), (4, 1, 0), (2, 3, 2), (5, 1, 1)])
def test_a_convolution_is_the_sum_over_each_window(size, stride, padding):
    layer = nn.Conv2d(2, 3, size, stride, padding, rng=0, dtype=np.float32)
    layer.bias.data = [1, 2, 3]
    x, output = np.pad(IMAGES, [(0, 0), (0, 0), (padding, padding), (padding, padding)]), layer(IMAGES.tolist())
    assert output.dtype == np.float32 and output.shape[2:] == tuple((n - size) // stride + 1 for n in x.shape[2:])
    for n, f, i, j in np.ndindex(2, 3, *output.shape[2:]):
        window = x[n, :, i * stride : i * stride + size, j * stride : j * stride + size]
        assert output[n, f, i, j].item() == pytest.approx((window * layer.weight.numpy()[f]).sum() + f + 1, abs=1e-5)


def test_second_derivatives():
    model = nn.Sequential(nn.Conv2d(2, 2, 2, bias=False, rng=0), nn.BatchNorm(2), partial(nn.max_pool2d, size=2))
    assert gradcheck(model, IMAGES, order=2)


def test_pooling_gives_a_tie_to_its_first_and_a_nan_to_itself(maybe_jit):
    @maybe_jit
    def pool(x):
        x = Tensor(x, requires_grad=True)
        y = nn.max_pool2d(x, 2)
        y.sum().backward()
        return y, x.grad

    y, slope = pool(np.array([[[[0, 7, 1, 2, 9], [7, 7, np.nan, 3, 9]]]]))
    assert_equal(y.numpy(), [[[[7, np.nan]]]])
    assert_equal(slope[0, 0], [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]])


def test_a_bad_batch_does_not_spoil_the_running_statistics():
    layer = nn.BatchNorm(2)
    layer([[1, np.nan], [3, 0]])
    assert_allclose([layer.running_mean.numpy(), layer.running_var.numpy()], [[0.2, 0], [1.1, 1]])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Conv2d(1, 1, 3)(IMAGES), "takes 1 channels.*got 2"),
        (lambda: nn.Conv2d(2, 1, 3)(IMAGES[0]), r"\(N, C, H, W\).*x\[:, None\]"),
        (lambda: nn.Conv2d(2, 1, 5)(IMAGES), "does not fit"),
        (lambda: nn.Conv2d(2, 1, 3, padding="same"), "padding must be"),
        (lambda: nn.max_pool2d(IMAGES, 0), "size must be"),
        (lambda: nn.BatchNorm(4)(IMAGES), r"\(N, 4, \.\.\.\)"),
        (lambda: nn.BatchNorm(2)([[1, 2]]), r"one sample.*eval\(\)"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()

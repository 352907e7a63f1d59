"""The engine is small, runs by itself, and is the code that the product runs."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd
from autograd import engine

ENGINE = Path(engine.__file__).parent

TRAINING = """
import sys
import numpy as np
from engine import Tensor, no_grad

rng = np.random.default_rng(0)
x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
w1, b1, w2, b2 = weights = [Tensor(rng.normal(size=shape), True) for shape in [(2, 8), (8,), (8, 1), (1,)]]


def predict():
    return 1 / (1 + np.exp(-(np.tanh(x @ w1 + b1) @ w2 + b2)))


for _ in range(300):
    p = predict()
    loss = -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)) / 4 + 1e-4 * (w1**2).sum()
    loss.backward()
    for w in weights:
        w.data, w.grad = w.data - 0.5 * w.grad, None
with no_grad():
    print(predict().data.round().ravel(), loss.data < 0.05, "autograd" in sys.modules)
"""


@pytest.mark.skipif(sys.platform == "emscripten", reason="it has no processes")
def test_a_copy_of_the_engine_alone_trains_a_network(tmp_path):
    shutil.copytree(ENGINE, tmp_path / "engine", copy_function=shutil.copyfile)  # Wine lacks CopyFile2
    printed = subprocess.check_output([sys.executable, "-W", "error", "-c", TRAINING], cwd=tmp_path, text=True)
    assert printed.strip() == "[0. 1. 1. 0.] True False"


def test_it_has_at_most_450_lines():
    assert sum(len(path.read_text("utf-8").splitlines()) for path in ENGINE.glob("*.py")) <= 450


def test_a_product_and_its_backward_pass_enter_one_file_outside_it():
    a, b = autograd.Tensor(2.0, requires_grad=True), autograd.Tensor(-3.0, requires_grad=True)
    entered = set()
    sys.setprofile(lambda frame, event, _: entered.add((Path(frame.f_code.co_filename), frame.f_code.co_name)))
    try:
        (a * b).backward()
        slope = a.grad
    finally:
        sys.setprofile(None)
    ours = {path for path, _ in entered if ENGINE.parent in path.parents}
    assert slope == -3
    assert {
        (ENGINE / "tensor.py", "__mul__"),
        (ENGINE / "graph.py", "sweep"),
        (ENGINE / "rules.py", "<lambda>"),
    } <= entered
    assert [path.name for path in ours if path.parent != ENGINE] == ["tensor.py"]


FUNCTIONS = [
    lambda a, b: (a + b) * (a - b) / (2 + b) - (1 - a) + 3 / a,
    lambda a, b: a**b + 2**a + (-a) ** 2,
    lambda a, b: np.tanh(a @ b) + np.exp(b @ np.ones((3, 2))) * np.log(a.sum(1)) + np.ones(3) @ b,
    lambda a, b: a.sum(-1, keepdims=True) * np.sum(a, axis=0) * b @ b,
]


@pytest.mark.parametrize("f", FUNCTIONS)
def test_its_own_tensor_against_differences(f):
    rng = np.random.default_rng(0)
    values = [rng.uniform(0.5, 1.5, shape) for shape in [(2, 3), (3,)]]
    tensors = [engine.Tensor(x, requires_grad=True) for x in values]
    f(*tensors).sum().backward()
    steps = [rng.normal(size=x.shape) for x in values]
    up, down = (f(*[x + h * step for x, step in zip(values, steps, strict=True)]).sum() for h in (1e-6, -1e-6))
    assert_allclose(
        sum(np.sum(t.grad * step) for t, step in zip(tensors, steps, strict=True)), (up - down) / 2e-6, 1e-7
    )


def test_its_own_tensor_is_never_silently_wrong():
    w, x = engine.Tensor([1.0, 2.0], requires_grad=True), np.array([3.0, 4.0])
    loss = (w * w * x).sum()
    x[:], w.data = 0, [5, 5]
    loss.backward()
    assert w.grad.tolist() == [6, 16]
    for attempt in (
        lambda: np.asarray(w),
        lambda: np.sin(w),
        lambda: w.data.fill(0),
        (w * 2).backward,
        lambda: float(loss),
    ):
        with pytest.raises((TypeError, ValueError)):
            attempt()
    with pytest.raises(RuntimeError, match="leaf"):
        loss.data = 0

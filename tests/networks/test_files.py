"""save and load."""

import json
import os
import pickle
import runpy
import subprocess
import sys
from collections import Counter, deque
from dataclasses import make_dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors.numpy import load_file, save_file

import nn
from autograd import Tensor, no_grad
from autograd.extend import Scalar

DATA = Path(__file__).parents[1] / "data"
FIXTURES = SimpleNamespace(**runpy.run_path(str(DATA / "make_format_fixtures.py")))
X, train = FIXTURES.X, FIXTURES.train


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_a_transposed_weight_and_a_0d_parameter(path):
    def holder(weight, scale):
        module = nn.Module()
        module.weight, module.scale = nn.Parameter(weight).T.detach(), nn.Parameter(scale)
        return module

    nn.save(holder(X, 2.5), path)
    loaded = holder(0 * X, 0)
    nn.load(loaded, path)
    for state in (loaded.state_dict(), load_file(path)):
        assert_equal(state, {"weight": X.T, "scale": 2.5})
        assert state["scale"].shape == ()


@pytest.mark.parametrize(("kind", "options"), [(nn.SGD, {"momentum": 0.9}), (nn.AdamW, {"betas": (0.5, 0.6)})])
def test_a_resumed_run_equals_an_unbroken_one(path, kind, options):
    model, resumed = (nn.MLP([3, 5, 2], dropout=0.3, rng=seed) for seed in (0, 1))
    opt, resumed_opt = kind(model.parameters(), 0.1, **options), kind(resumed.parameters(), 7.0)
    train(model, opt, 3)
    nn.save(model, path, opt)
    nn.load(resumed, path, resumed_opt)
    train(model, opt, 3), train(resumed, resumed_opt, 3)
    assert_equal(resumed.state_dict(), model.state_dict())


def test_a_file_from_pytorch():
    f32 = {"dtype": np.float32}
    layers = (
        nn.Embedding(5, 3, **f32),
        nn.Linear(3, 4, **f32),
        nn.gelu,
        nn.LayerNorm(4, **f32),
        nn.Linear(4, 2, **f32),
    )
    model = nn.Sequential(*layers)
    nn.load(model, DATA / "pytorch.safetensors")
    expected = json.loads((DATA / "pytorch_answers.json").read_text())["outputs"]
    assert_allclose(model(range(5)).numpy(), expected, atol=1e-5)


def test_a_file_of_format_1_opens_whole(path):
    """The file holds w = [[1, 2]], b = [3] after one Adam step with gradients of ones."""
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(2, 1))
    opt = nn.Adam(model.parameters())
    nn.load(model, DATA / "format_1.safetensors", opt)
    assert (opt.lr, opt.betas, opt.eps, model[0]._random.state) == (0.5, (0.5, 0.75), 0, 12345)
    assert_equal(model.state_dict(), {"1.weight": [[0.5, 1.5]], "1.bias": [2.5]})
    model[1].bias.grad = [0]
    opt.step()
    assert model[1].bias.item() == pytest.approx(2.5 - 0.5 * (0.25 / 0.75) / np.sqrt(0.1875 / 0.4375))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_of_each_format_resumes_exactly(version):
    (model, opt), resumed = FIXTURES.start(), FIXTURES.Net(1)
    if version == 1:
        resumed.late = Tensor([0, 0])
    resumed_opt = nn.AdamW(resumed.parameters())
    nn.load(resumed, DATA / f"resume_{version}.safetensors", resumed_opt)
    train(model, opt, 6), train(resumed, resumed_opt, 3)
    assert list(resumed.state_dict()) == list(model.state_dict())
    for ours, theirs in zip(resumed.state_dict().values(), model.state_dict().values(), strict=True):
        assert_allclose(ours, theirs, rtol=1e-12)
    if version == 2:
        assert_allclose([*resumed.mean, resumed.calls], [*model.mean, 6], rtol=1e-12)


class Keeper(nn.Module):
    """Its outputs depend on `state`, which `update` changes at each call."""

    def __init__(self, state, update, read):
        self.layer, self.state, self.update, self.read = nn.Linear(3, 3), state, update, read

    def forward(self, x):
        h = self.layer(x)
        y = h + self.read(self.state)
        self.state, self.last, self.recent = self.update(self.state, h), h, {"all": [h, (h * 2, None)]}
        return y


def _set(scalar, h):
    scalar.value += 1
    return scalar


STATES = {
    "array": (lambda: np.zeros(3), lambda s, h: 0.9 * s + h.numpy().mean(0), lambda s: s),
    "array, then Tensor": (lambda: np.zeros(3), lambda s, h: s + h.mean(0), lambda s: s),
    "buffer with a graph": (lambda: Tensor(np.zeros(3)), lambda s, h: s + h.mean(0), lambda s: s),
    "made by forward": (lambda: None, lambda s, h: h, lambda s: 0 if s is None else s),
    "number": (lambda: 0, lambda s, h: s + np.float32(0.1), lambda s: s),
    "text": (lambda: "", lambda s, h: s + "é", len),
    "deque": (lambda: deque([0.0], 2), lambda s, h: s + deque([h.numpy()]), sum),
    "counter": (Counter, lambda s, h: s + Counter({(np.int64(1), "a"): 1}), lambda s: s[1, "a"] + s["absent"]),
    "namespace": (lambda: SimpleNamespace(k=0), lambda s, h: SimpleNamespace(k=s.k + 1), lambda s: s.k),
    "Scalar": (lambda: Scalar(0), _set, lambda s: s.value),
    "Generator": (np.random.default_rng, lambda s, h: s, lambda s: s.random()),
    "MT19937": (lambda: np.random.Generator(np.random.MT19937()), lambda s, h: s, lambda s: s.random()),
}


@pytest.mark.parametrize("recording", [True, False])
@pytest.mark.parametrize("kind", STATES)
def test_state_of_any_kind_comes_back_in_a_new_model(path, kind, recording):
    first, update, read = STATES[kind]
    model, new = Keeper(first(), update, read), Keeper(first(), update, read)
    for _ in range(3):
        model(X) if recording else no_grad()(model)(X)
    nn.save(model, path)
    nn.load(new, path)
    for _ in range(3):
        assert_equal(new(X).numpy(), model(X).numpy())


class Twice(nn.Module):
    def forward(self, x):
        return 2 * x


class Scaler:
    def __init__(self, mean):
        self.mean = mean

    def __call__(self, x):
        return x - self.mean


class Sine:
    def __init__(self):
        self.wave = np.sin

    def __call__(self, x):
        return self.wave(x)


class Cosine:
    def __init__(self):
        self.wave = np.cos

    __call__ = Sine.__call__


def _times(k):
    return lambda x: k * x


def _after(f):
    return lambda x: 2 * f(x)


def _frozen(seed):
    layer = nn.Linear(2, 2, False, rng=seed)
    layer.weight.requires_grad = False
    return lambda x: layer(x)


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (lambda: [nn.MLP([2, 2, 2], nn.relu)], lambda: [nn.MLP([2, 2, 2], nn.sigmoid)]),
        (lambda: [nn.relu], list),
        (list, lambda: [nn.relu]),
        (lambda: [Twice()], lambda: [nn.Sequential()]),
        (lambda: [partial(nn.softmax, axis=0)], lambda: [partial(nn.softmax, axis=1)]),
        (lambda: [lambda x: np.sin(x)], lambda: [lambda x: np.cos(x)]),
        (lambda: [lambda x: x * 2], lambda: [lambda x: x * 3]),
        (lambda: [lambda x: x + 1.0], lambda: [lambda x: x - 1.0]),
        (lambda: [lambda x: np.clip(x, min=0)], lambda: [lambda x: np.clip(x, max=0)]),
        (lambda: [Sine()], lambda: [Cosine()]),
        (lambda: [_after(np.sin)], lambda: [_after(np.cos)]),
        (lambda: [type("A", (Twice,), {"k": 1})()], lambda: [type("B", (Twice,), {"k": 2})()]),
        (lambda: [_times(2)], lambda: [_times(3)]),
        (lambda: [Scaler(1.0)], lambda: [Scaler(2.0)]),
        (lambda: [Scaler(np.zeros(2))], lambda: [Scaler(np.ones(2))]),
        (lambda: [_frozen(0)], lambda: [_frozen(1)]),
        (
            lambda: [Keeper(make_dataclass("C", "k")(1), max, max)],
            lambda: [Keeper(make_dataclass("C", "k")(2), max, max)],
        ),
    ],
)
def test_a_model_with_other_code_is_refused(path, saved, other):
    model, same, different = (nn.Sequential(nn.Linear(2, 2), *rest()) for rest in (saved, saved, other))
    nn.save(model, path)
    nn.load(same, path)
    before = different.state_dict()
    with pytest.raises(ValueError, match=r"1\S* is .* in the file, and .* here.*weights_only"):
        nn.load(different, path)
    assert_equal(different.state_dict(), before)
    nn.load(different, path, weights_only=True)
    assert_equal(different.state_dict(), same.state_dict())


SCRIPT = """
import logging, nn

class Swish(nn.Module):
    def forward(self, x):
        return x * nn.sigmoid(x)

class Net(nn.Sequential):
    def __init__(self, seed):
        super().__init__(nn.Linear(3, 2, rng=seed), Swish(), lambda x: nn.relu(x) * 2, halve)
        self.log = logging.getLogger(__name__)

    def forward(self, x):
        return super().forward(x) + 1

def halve(x):
    return x / 2
"""


def test_a_model_from_another_script_loads_whatever_its_code_is_called(path):
    subprocess.run([sys.executable, "-c", f"{SCRIPT}\nnn.save(Net(0), {str(path)!r})"], check=True)
    module = {"__name__": "models", "nn": nn}
    renamed = SCRIPT.replace("Swish", "SiLU").replace("Net", "Model").replace("halve", "half")
    exec(renamed.replace("logging, nn", "logging"), module)  # as in a notebook, where another cell imports
    model = module["Model"](1)
    nn.load(model, path)
    assert_equal(model(X).numpy(), module["Model"](0)(X).numpy())


@pytest.mark.parametrize("mode", [False, True])
def test_a_loop_of_ones_own_goes_on_after_fit_as_if_there_were_no_file(path, mode):
    model, resumed = (nn.MLP([3, 5, 2], dropout=0.3, rng=seed) for seed in (0, 1))
    opt, resumed_opt = nn.Adam(model.parameters()), nn.Adam(resumed.parameters())
    nn.fit(model, X, FIXTURES.Y, optimizer=opt, progress=False)
    nn.save(model, path, opt)
    nn.load(resumed, path, resumed_opt)
    for net, optimizer in ((model, opt), (resumed, resumed_opt)):
        train(net.train() if mode else net, optimizer, 3)
    assert_equal(resumed.state_dict(), model.state_dict())


@pytest.mark.parametrize("dropouts", [(0.5, 0.5), (0.5, 0), (0, 0.5)])
def test_a_model_saved_for_inference_comes_back_so(path, dropouts):
    model, new = (nn.Sequential(nn.MLP([3, 9, 2], dropout=p), nn.LayerNorm(2, eps=1 + p)) for p in dropouts)
    model.history = nn.fit(model, X, FIXTURES.Y, progress=False)
    nn.save(model, path)
    nn.load(new, path)
    assert_equal(new(X).numpy(), model(X).numpy())
    nn.save(model.train(), path)
    nn.load(new, path)
    assert not new.training


def test_a_load_does_not_write_to_what_the_model_shares(path):
    nn.save(Keeper({"epochs": 1}, max, max), path)
    mine = {"epochs": 2}
    model = Keeper(mine, max, max)
    nn.load(model, path)
    assert (model.state, mine) == ({"epochs": 1}, {"epochs": 2})


def test_an_optimiser_that_keeps_state_in_attributes_resumes(path):
    class Mine(nn.Optimizer):
        def new_state(self, p):
            self._scale, self.rng = np.ones(()), np.random.default_rng()
            return {}

        def update(self, w, g, lr, state):
            self._scale = np.array(self._scale * self.rng.random())
            return w - lr * self._scale * g

    model, new = nn.Linear(3, 2), nn.Linear(3, 2)
    opt, new_opt = Mine(model.parameters(), 1), Mine(new.parameters(), 1)
    train(model, opt, 1)
    nn.save(model, path, opt)
    nn.load(new, path, new_opt)
    train(model, opt, 1), train(new, new_opt, 1)
    assert_equal(new.state_dict(), model.state_dict())


def test_values_that_overflow_the_models_dtype_are_refused(path):
    nn.save(nn.MLP.from_theta([[0, 1e300]]), path)
    with pytest.raises(ValueError, match=r"too large.*float32"):
        nn.load(nn.MLP([1, 1], dtype=np.float32), path)


def _bfloat16(path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"\0\0")


def _with_sgd(path):
    model = nn.MLP([3, 5, 2])
    nn.save(model, path, nn.SGD(model.parameters(), 0.1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a safetensors file"),
        (lambda path: path.write_bytes(b"PK\x03\x04" + bytes(99)), "torch.save"),
        (lambda path: nn.save(nn.MLP([3, 5, 4]), path), r"layers\.1\.\w+ has shape \(4"),
        (lambda path: nn.save(nn.Linear(3, 2), path), "lacks"),
        (lambda path: nn.save(nn.MLP([3, 5, 2]), path), "no optimiser state"),
        (_with_sgd, "state of SGD"),
        (_bfloat16, "float32"),
        (lambda path: save_file(load_file(path), path, {"deltagrad_format": "3"}), "format 3.*upgrade"),
    ],
)
def test_a_bad_file_names_the_cause_and_changes_nothing(path, spoil, message):
    model = nn.MLP([3, 5, 2], rng=0)
    opt, before = nn.Adam(model.parameters(), 0.25), model.state_dict()
    nn.save(model, path, opt)
    spoil(path)
    with pytest.raises(ValueError, match=f"cannot load .*model.safetensors: .*{message}"):
        nn.load(model, path, opt)
    assert_equal(model.state_dict(), before)
    assert opt.lr == 0.25


def test_a_failed_save_keeps_the_earlier_file(path, monkeypatch):
    nn.save(nn.Linear(2, 2), path)
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.Linear(9, 9), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]

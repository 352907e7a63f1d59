"""A module loses no state: not by assignment, not in a container, and not to Ctrl-C."""

import copy
import functools
import inspect
import itertools
import pickle
import sys
from collections import UserDict, deque, namedtuple
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import Tensor, grad, no_grad

X = np.random.default_rng(0).normal(size=(4, 2))
REPLACEMENTS = [lambda w: w * 0.1, no_grad()(lambda w: w * 0.1), lambda w: w.numpy(), lambda w: w.detach()]


class Box(nn.Module):
    def __init__(self, content):
        self.content = content


@pytest.mark.parametrize("replace", [*REPLACEMENTS, lambda w: 0.5])
@pytest.mark.parametrize("make", [nn.Parameter, lambda x: Tensor(x, requires_grad=True)])
def test_only_a_parameter_can_take_a_parameters_place(make, replace):
    model = Box(w := make(X))
    with pytest.raises(TypeError, match=r"Box\.content .* not be trained.*nn\.Parameter"):
        model.content = replace(w)
    assert model.content is w
    model.content = nn.Parameter(w * 0.1)
    assert_equal(model.state_dict(), {"content": X * 0.1})
    model.content = None
    model.content = X
    assert model.parameters() == []


@pytest.mark.parametrize("replace", REPLACEMENTS)
def test_the_same_in_a_list_is_found_when_the_parameters_are_asked_for(replace):
    model = Box([Box({"w": nn.Parameter(X)})])
    weights = model.content[0].content
    weights["w"] = replace(weights["w"])
    for ask in (model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"content\.0\.content\.w "):
            ask()


def test_a_list_cannot_start_with_a_computed_tensor():
    with pytest.raises(TypeError, match=r"Box\.content\.0 is computed"):
        Box([nn.Parameter(X) * 0.1])


def test_a_recurrent_state_may_start_as_a_parameter():
    class Recurrent(nn.Module):
        def __init__(self):
            self.start = self.h = nn.Parameter(1.0)

    model = Recurrent()
    model.h = model.h * 2
    model.h = model.h * 2
    assert [path for path, _ in model.named_parameters()] == ["start"]


@pytest.mark.parametrize(
    ("hold", "get"),
    [
        (lambda x: deque([x]), lambda c: c[0]),
        (lambda x: SimpleNamespace(a=x), lambda c: c.a),
        (namedtuple("Pair", "a"), lambda c: c.a),
        (make_dataclass("Record", "a", frozen=True, slots=True), lambda c: c.a),
        (lambda x: type("Stack", (nn.Module, list), {})([x]), lambda c: c[0]),
    ],
)
def test_layers_in_any_container_are_trained_saved_and_switched(hold, get):
    model = Box(hold(layer := nn.Linear(2, 1)))
    assert list(map(id, model.parameters())) == [id(layer.weight), id(layer.bias)] and len(model.state_dict()) == 2
    model.eval()
    assert not layer.training
    model = type("Net", (Box,), {"forward": lambda self, x: get(self.content)(x)})(model.content)
    slopes = grad(lambda params: nn.functional_call(model, params, X).sum())(model.state_dict())
    assert_allclose(np.concatenate([*slopes.values()], None), [*X.sum(0), 4])


def test_a_class_attribute_is_found():
    assert list(type("Shared", (nn.Module,), {"w": nn.Parameter(1.0)})().state_dict()) == ["w"]


class Plain:
    def __init__(self, layer):
        self.layer = layer


@pytest.mark.parametrize(
    "hide",
    [
        lambda layer: {layer},
        lambda layer: {layer: 1}.keys(),
        lambda layer: UserDict(a=layer),
        lambda layer: np.array([layer]),
        lambda layer: layer.forward,
        lambda layer: lambda x: layer(x),
        lambda layer: functools.partial(np.dot, b=layer.weight),
        Plain,
    ],
)
def test_a_parameter_that_no_path_reaches_is_refused(hide):
    model = Box(hide(layer := nn.Linear(2, 1, False)))
    for ask in (model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"at content .*neither trained nor saved"):
            ask()
    model.layer = layer
    assert list(model.state_dict()) == ["layer.weight"]


def test_two_tensors_cannot_share_a_path():
    with pytest.raises(ValueError, match=r"two Tensors have the path content\.1"):
        Box({1: nn.Parameter(1.0), "1": nn.Parameter(2.0)})


@pytest.mark.parametrize("clone", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_frozen_tensor_stays_a_parameter_and_keeps_its_class(clone):
    model = Box([Tensor(2.0, requires_grad=True), Tensor(3.0)])
    model.content[0].requires_grad = False
    assert [(type(p), p.item()) for p in clone(model).parameters()] == [(Tensor, 2)]


def interrupted(action, calls):
    """Whether Ctrl-C at the start of so many functions came before the end of `action`."""
    count = itertools.count()

    def trace(frame, event, _):
        is_ours = frame.f_globals["__name__"].startswith(("nn.", "autograd.extend"))
        if is_ours and not frame.f_code.co_flags & inspect.CO_GENERATOR and next(count) == calls:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize("action", ["step", "load", "load_state_dict"])
@pytest.mark.parametrize("kind", [nn.SGD, functools.partial(nn.SGD, momentum=0.5), nn.Adam])
def test_ctrl_c_anywhere_leaves_all_as_before_or_all_as_after(tmp_path, action, kind):
    def make(seed):
        model = nn.MLP([2, 2], dropout=0.1 + seed / 2, rng=seed)
        model(X).sum().backward()
        return model, kind(model.parameters(), 0.1 + seed)

    def everything():
        state = [x.numpy() if isinstance(x, Tensor) else x.value for x in opt._changing()]
        return repr([state, opt.lr, model.dropout.p, model.dropout._random.state])

    other, other_opt = make(1)
    other_opt.step()
    nn.save(other, tmp_path / "file", other_opt)
    act = {
        "step": lambda: opt.step(),
        "load": lambda: nn.load(model, tmp_path / "file", opt),
        "load_state_dict": lambda: model.load_state_dict(other.state_dict()),
    }[action]
    outcomes = set()
    for calls in itertools.count(0, 5 if action == "load" else 1):
        model, opt = make(0)
        was_interrupted = interrupted(act, calls)
        outcomes.add(everything())
        if not was_interrupted:
            break
    assert len(outcomes) == 2

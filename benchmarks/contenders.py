"""Each library's best form of each workload, as a function of no arguments that returns a float.

A function here imports its library when called, because deltagrad and HIPS autograd share an import name
and live in different environments. It returns None for a workload that the library does not take part in.
"""

from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
from gradbench import Objective
from networks import Network, deltagrad_layers, jax_layers, pytorch_layers, to_pytorch
from transforms import Transformed
from workloads import Gradient, LeNet, Scalars, Training


def namespace(module, **extra):
    return SimpleNamespace(**{**vars(module), **extra})


def from_scipy(package):
    """What the workloads take from SciPy, as a library that mirrors it has them."""
    linalg, special, stats = (import_module(f"{package}.scipy.{name}") for name in ("linalg", "special", "stats"))
    found = {name: getattr(linalg, name) for name in ("expm", "solve_triangular") if hasattr(linalg, name)}
    return {**found, "gammaln": special.gammaln, "erf": special.erf, "norm_logpdf": stats.norm.logpdf}


def first(value, gradients):
    """A float that depends on the value and on the gradient, for comparing libraries."""
    return float(value) + float(gradients[0].flat[0])


def transformed(work, lib, compiled, to_library=np.asarray):
    """The arguments are already the library's own arrays, and the results are read as NumPy's."""
    f, args = work.build(lib)
    f, args = compiled(f), [to_library(x) for x in args]

    def run():
        results = f(*args)
        return sum(np.asarray(y).item(0) for y in (results if isinstance(results, list) else [results]))

    return run


def deltagrad_step(model, opt, compiled, x, y):
    import nn

    @compiled
    def step(x, y):
        opt.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    return lambda: step(x, y).item()


def deltagrad_lenet(work, compiled):
    import nn

    (x, y, layers), parts = work.data(), []
    for (weight, _), padding in zip(layers, work.paddings, strict=False):
        convolution = nn.Conv2d(weight.shape[1], len(weight), 5, padding=padding, dtype="float32")
        parts += [convolution, partial(nn.max_pool2d, size=2), nn.relu]
    model = nn.Sequential(*parts, nn.flatten, nn.MLP([400, 120, 84, 10], nn.relu, dtype="float32"))
    for p, values in zip(model.parameters(), (p for layer in layers for p in layer), strict=True):
        p.data = values
    return deltagrad_step(model, nn.SGD(model.parameters(), work.lr), compiled, x, y)


def deltagrad(work, backend=None):
    import autograd
    import nn

    compiled = partial(autograd.jit, backend=backend) if backend else lambda f: f
    if isinstance(work, Transformed):
        lib = namespace(autograd, xp=np, logsumexp=nn.logsumexp, sigmoid=nn.sigmoid)
        lib.grad_and_hvp = lambda f, x, v: autograd.jvp(autograd.grad(f), (x,), (v,))
        lib.through_loops = autograd.value_and_grad
        return transformed(work, lib, compiled) if backend or work.eager else None
    if isinstance(work, Network):
        model = work.build(deltagrad_layers(parameters := []), work.side, work.width)
        return deltagrad_step(model, nn.AdamW(parameters, work.lr, weight_decay=work.decay), compiled, *work.data())
    if isinstance(work, LeNet):
        return deltagrad_lenet(work, compiled)
    if isinstance(work, Scalars):
        values = work.data()

        def backward(*values):
            leaves = [autograd.Tensor(value, requires_grad=True) for value in values]
            out = work.f(*leaves)
            out.backward()
            return out + leaves[0].grad

        run = compiled(backward)
        return lambda: run(*values).item()
    if isinstance(work, Gradient):
        args = work.data()

        def convolve_images(images, kernels):
            return np.tensordot(np.lib.stride_tricks.sliding_window_view(images, (3, 3), (1, 2)), kernels)

        xp = namespace(np, convolve_images=convolve_images, **from_scipy("autograd"))

        def f(*args):
            return work.f(xp, *args)

        def hvp(x, v):
            return np.sum(autograd.grad(f)(x) * v)

        both = compiled(autograd.value_and_grad(hvp if work.hvp else f, tuple(range(len(args)))))
        args *= 1 + work.hvp
        return lambda: first(*both(*args))

    x, y, layers, table = work.data()
    activation, parts = getattr(nn, work.activation), []
    if work.vocabulary:
        parts += [nn.Embedding(*table.shape, dtype=work.dtype), lambda e: e.reshape(work.batch, -1)]
        parts[0].weight.data = table
    mlp = nn.MLP(work.sizes, activation, work.dropout, dtype=work.dtype)
    for layer, (weight, bias) in zip(mlp.layers, layers, strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})
    if work.layer_norm:
        parts += [mlp.layers[0], nn.LayerNorm(work.sizes[1], dtype=work.dtype), activation, mlp.layers[1]]
    model = nn.Sequential(*parts, *[mlp] * (not work.layer_norm)) if parts else mlp
    if work.inference:
        predict = compiled(autograd.no_grad()(model))
        return lambda: predict(x).numpy().item(0)
    return deltagrad_step(model, (nn.Adam if work.adam else nn.SGD)(model.parameters(), work.lr), compiled, x, y)


def pytorch_step(model, opt, compile_, x, y):
    from torch import nn

    loss_of = compile_(lambda x, y: nn.functional.cross_entropy(model(x), y))

    def step():
        opt.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        opt.step()
        return loss.item()

    return step


def pytorch_lenet(work, compile_):
    import torch
    from torch import nn

    (x, y, layers), parts = work.data(), []
    for (weight, _), padding in zip(layers, work.paddings, strict=False):
        parts += [nn.Conv2d(weight.shape[1], len(weight), 5, padding=padding), nn.MaxPool2d(2), nn.ReLU()]
    head = nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)
    model = nn.Sequential(*parts, nn.Flatten(), *head)
    for p, values in zip(model.parameters(), (p for layer in layers for p in layer), strict=True):
        p.data = torch.from_numpy(values)
    model, x = (part.to(memory_format=torch.channels_last) for part in (model, torch.from_numpy(x)))
    return pytorch_step(model, torch.optim.SGD(model.parameters(), work.lr), compile_, x, torch.from_numpy(y))


def pytorch_objective(work):
    """Python's own loops, and `torch.autograd`. Grad mode is on only inside a derivative, which shows a nested one."""
    import torch

    def value_and_grad(f):
        def both(x, *rest):
            nested, several = torch.is_grad_enabled(), isinstance(x, list)
            with torch.enable_grad():
                xs = [p if p.requires_grad else p.detach().requires_grad_() for p in (x if several else [x])]
                value = f(xs if several else xs[0], *rest)
                grads = torch.autograd.grad(value, xs, create_graph=nested)
            return value if nested else value.detach(), list(grads) if several else grads[0]

        return both

    def grad(f):
        return lambda *args: value_and_grad(f)(*args)[1]

    def scan(f, carry, xs, length=None):
        ys = []
        for x in range(length) if xs is None else xs:
            carry, y = f(carry, x)
            ys.append(y)
        return carry, None if ys[0] is None else torch.stack(ys)

    def while_loop(test, body, carry):
        while test(carry):
            carry = body(carry)
        return carry

    lib = namespace(torch.func, xp=torch, jacobian=torch.func.jacfwd, logsumexp=torch.logsumexp, sigmoid=torch.sigmoid)
    lib.grad, lib.value_and_grad, lib.through_loops = grad, value_and_grad, value_and_grad
    lib.grad_and_hvp = lambda f, x, v: torch.autograd.functional.vjp(grad(f), x, v)
    lib.scan, lib.while_loop, lib.cond = scan, while_loop, lambda test, yes, no: yes() if test else no()
    return transformed(work, lib, torch.no_grad(), torch.from_numpy)


def pytorch(work, threads=None, compiled=False):
    import torch
    from torch import nn

    if threads:
        torch.set_num_threads(threads)
    compile_ = torch.compile if compiled else lambda f: f
    if isinstance(work, Objective):
        return pytorch_objective(work) if work.eager else None
    if isinstance(work, Network):
        model = work.build(pytorch_layers(parameters := []), work.side, work.width)
        opt = torch.optim.AdamW(parameters, work.lr, weight_decay=work.decay, fused=True)
        return pytorch_step(model, opt, compile_, *map(to_pytorch, work.data()))
    if isinstance(work, Transformed):
        lib = namespace(torch.func, xp=torch, jacobian=torch.func.jacfwd)
        return transformed(work, lib, compile_, torch.from_numpy) if work.eager else None
    if isinstance(work, LeNet):
        return pytorch_lenet(work, compile_)
    if isinstance(work, Scalars):
        f = compile_(work.f)

        def backward():
            leaves = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in work.data()]
            out = f(*leaves)
            out.backward()
            return out.item() + leaves[0].grad.item()

        return backward
    if isinstance(work, Gradient):
        xp = namespace(
            torch,
            var=partial(torch.var, correction=0),
            sort=lambda a: torch.sort(a).values,
            expm=torch.linalg.matrix_exp,
            solve_triangular=partial(torch.linalg.solve_triangular, upper=True),
            gammaln=torch.lgamma,
            norm_logpdf=lambda x, loc, scale: torch.distributions.Normal(loc, scale, validate_args=False).log_prob(x),
            convolve_images=lambda images, kernels: nn.functional.conv2d(
                images[:, None], kernels.permute(2, 0, 1)[:, None]
            ),
        )
        args, f = work.data(), compile_(partial(work.f, xp))

        def both():
            leaves = [torch.from_numpy(arg).requires_grad_() for arg in args]
            out = f(*leaves)
            if work.hvp:
                out = (torch.autograd.grad(out, leaves, create_graph=True)[0] * leaves[0].detach()).sum()
            return first(out.item(), [g.numpy() for g in torch.autograd.grad(out, leaves)])

        return both

    x, y, layers, table = work.data()
    x, y, parts = torch.from_numpy(x), torch.from_numpy(y), []
    if work.vocabulary:
        parts += [nn.Embedding.from_pretrained(torch.from_numpy(table), freeze=False), nn.Flatten()]
    for k, (weight, bias) in enumerate(layers, 1):
        parts.append(nn.Linear(*weight.shape[::-1]))
        parts[-1].weight.data, parts[-1].bias.data = torch.from_numpy(weight), torch.from_numpy(bias)
        if k < len(layers):
            parts += [nn.LayerNorm(len(bias))] * work.layer_norm
            parts += [
                {"sigmoid": nn.Sigmoid(), "tanh": nn.Tanh(), "relu": nn.ReLU(), "gelu": nn.GELU("tanh")}[
                    work.activation
                ]
            ]
            parts += [nn.Dropout(work.dropout)] * bool(work.dropout)
    model = nn.Sequential(*parts)
    if work.inference:
        return torch.inference_mode()(lambda: model(x).numpy().item(0))
    opt = (torch.optim.Adam if work.adam else torch.optim.SGD)(model.parameters(), work.lr, fused=True)
    return pytorch_step(model, opt, compile_, x, y)


def jax_step(update, state, x, y):
    def step():
        nonlocal state
        state, loss = update(state, x, y)
        return float(np.asarray(loss))

    return step


def jax_lenet(work):
    import jax
    import jax.numpy as jnp

    x, y, layers = work.data()
    x, y = jnp.asarray(x.transpose(0, 2, 3, 1)), jnp.asarray(y)  # XLA is quickest with the channels last
    params = [(jnp.asarray(w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T), jnp.asarray(b)) for w, b in layers]

    def loss_of(params, h, y):
        for (w, b), pad in zip(params, work.paddings, strict=False):
            h = jax.lax.conv_general_dilated(h, w, (1, 1), [(pad, pad)] * 2, None, None, ("NHWC", "HWIO", "NHWC")) + b
            h = jax.nn.relu(h.reshape(len(h), h.shape[1] // 2, 2, h.shape[2] // 2, 2, -1).max((2, 4)))
        h = h.transpose(0, 3, 1, 2).reshape(len(h), -1)
        for w, b in params[2:-1]:
            h = jax.nn.relu(h @ w + b)
        log_p = jax.nn.log_softmax(h @ params[-1][0] + params[-1][1])
        return -jnp.mean(jnp.take_along_axis(log_p, y[:, None], 1))

    @partial(jax.jit, donate_argnums=0)
    def update(params, x, y):
        loss, grads = jax.value_and_grad(loss_of)(params, x, y)
        return jax.tree.map(lambda p, g: p - work.lr * g, params, grads), loss

    return jax_step(update, params, x, y)


def jax_adam(grads, t, means, squares):
    """The directions of the step, and the next moments."""
    import jax.numpy as jnp

    means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
    squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=True)]
    steps = [m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8) for m, v in zip(means, squares, strict=True)]
    return steps, (t + 1, means, squares)


def jax_network(work):
    import jax
    import jax.numpy as jnp

    def loss_of(params, x, y):
        model = work.build(jax_layers(slots := []), work.side, work.width)
        slots[:] = params
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(model(x)), y[:, None], 1))

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        params, moments = state
        loss, grads = jax.value_and_grad(loss_of)(params, x, y)
        steps, moments = jax_adam(grads, *moments)
        return ([p - work.lr * (s + work.decay * p) for p, s in zip(params, steps, strict=True)], moments), loss

    x, y = work.data()
    work.build(jax_layers(params := []), work.side, work.width)
    moments = (jnp.ones((), "float32"), *([jnp.zeros_like(p) for p in params] for _ in "mv"))
    x = x.transpose(0, 2, 3, 1) if x.ndim == 4 else x
    return jax_step(update, (params, moments), jnp.asarray(x), jnp.asarray(y))


def jax_jit(work):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if isinstance(work, Transformed):

        def through_loops(f):  # JAX has no reverse mode for a while_loop
            return lambda x: jax.jacfwd(lambda x: (f(x),) * 2, has_aux=True)(x)[::-1]

        lib = namespace(jax, xp=jnp, jacobian=jax.jacfwd, logsumexp=jax.nn.logsumexp, sigmoid=jax.nn.sigmoid)
        lib.scan, lib.while_loop, lib.cond = jax.lax.scan, jax.lax.while_loop, jax.lax.cond
        lib.grad_and_hvp, lib.through_loops = lambda f, x, v: jax.jvp(jax.grad(f), (x,), (v,)), through_loops
        return transformed(work, lib, jax.jit, jnp.asarray)
    if isinstance(work, Network):
        return jax_network(work)
    if isinstance(work, LeNet):
        return jax_lenet(work)
    if not isinstance(work, Training):

        def convolve_images(images, kernels):
            layout = ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(
                images[..., None], kernels[:, :, None], (1, 1), "VALID", None, None, layout
            )

        args = work.data()
        xp = namespace(jnp, convolve_images=convolve_images, **from_scipy("jax"))
        f = work.f if isinstance(work, Scalars) else partial(work.f, xp)
        hvp = getattr(work, "hvp", False)
        both = jax.jit(jax.value_and_grad((lambda x, v: jnp.sum(jax.grad(f)(x) * v)) if hvp else f, range(len(args))))
        args *= 1 + hvp

        def run():
            value, gradients = both(*args)
            return first(np.asarray(value), [np.asarray(g) for g in gradients])

        return run

    x, y, layers, table = work.data()
    x, y, activation = jnp.asarray(x), jnp.asarray(y), getattr(jax.nn, work.activation)
    params = [jnp.asarray(p) for weight, bias in layers for p in (weight.T.copy(), bias)]
    params += [jnp.ones(work.sizes[1], work.dtype), jnp.zeros(work.sizes[1], work.dtype)] * work.layer_norm
    params += [jnp.asarray(table)] * bool(work.vocabulary)

    def logits(params, x, key=None):
        h = params[-1][x].reshape(work.batch, -1) if work.vocabulary else x
        for k in range(len(layers)):
            h = h @ params[2 * k] + params[2 * k + 1]
            if k < len(layers) - 1:
                h = activation(jax.nn.standardize(h) * params[-2] + params[-1] if work.layer_norm else h)
                if work.dropout:
                    h = h * jax.random.bernoulli(key, jnp.float32(1 - work.dropout), h.shape) / (1 - work.dropout)
        return h

    if work.inference:
        predict = jax.jit(logits)
        return lambda: np.asarray(predict(params, x)).item(0)

    def loss_of(params, x, y, key):
        log_p = jax.nn.log_softmax(logits(params, x, key))
        return -jnp.mean(jnp.take_along_axis(log_p, y[:, None], 1))

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        params, moments, key = state
        key, draw = jax.random.split(key) if work.dropout else (None, None)
        loss, grads = jax.value_and_grad(loss_of)(params, x, y, draw)
        if work.adam:
            grads, moments = jax_adam(grads, *moments)
        return ([p - work.lr * g for p, g in zip(params, grads, strict=True)], moments, key), loss

    moments = (jnp.ones((), work.dtype), *([jnp.zeros_like(p) for p in params] for _ in "mv")) if work.adam else None
    state = (params, moments, jax.random.PRNGKey(0) if work.dropout else None)
    return jax_step(update, state, x, y)


def hips(work):
    import autograd
    import autograd.numpy as anp

    if not isinstance(work, Training):
        args = work.data()
        f = work.f if isinstance(work, Scalars) else partial(work.f, namespace(anp, **from_scipy("autograd")))
        both = autograd.value_and_grad(f, tuple(range(len(args))))

        def run():
            value, gradients = both(*args)
            return first(value, [np.asarray(g) for g in gradients])

        return run
    x, y, params, _ = work.data()
    rows = np.arange(len(y))

    @autograd.value_and_grad
    def both(params):
        h = x
        for weight, bias in params[:-1]:
            h = 0.5 * anp.tanh(0.5 * (anp.dot(h, weight.T) + bias)) + 0.5
        u = anp.dot(h, params[-1][0].T) + params[-1][1]
        u = u - autograd.tracer.getval(u).max(axis=1, keepdims=True)
        return anp.mean(anp.log(anp.sum(anp.exp(u), axis=1)) - u[rows, y])

    def step():
        loss, grads = both(params)
        for layer, gradients in zip(params, grads, strict=True):
            for p, g in zip(layer, gradients, strict=True):
                p -= work.lr * g
        return float(loss)

    return step


def mygrad(work):
    import mygrad as mg
    from mygrad.nnet import sigmoid, softmax_crossentropy

    mg.turn_memory_guarding_off()
    if not isinstance(work, Training):
        args, f = work.data(), work.f if isinstance(work, Scalars) else partial(work.f, mg)

        def both():
            leaves = [mg.tensor(arg) for arg in args]
            out = f(*leaves)
            out.backward()
            return first(out.item(), [leaf.grad for leaf in leaves])

        return both
    x, y, layers, _ = work.data()
    layers = [(mg.tensor(weight.T.copy()), mg.tensor(bias)) for weight, bias in layers]

    def step():
        h = x
        for weight, bias in layers[:-1]:
            h = sigmoid(h @ weight + bias)
        loss = softmax_crossentropy(h @ layers[-1][0] + layers[-1][1], y)
        loss.backward()
        for layer in layers:
            for p in layer:
                p.data -= work.lr * p.grad
        return loss.item()

    return step


def micrograd(work):
    from micrograd.engine import Value

    def backward():
        leaves = [Value(value) for value in work.data()]
        out = work.f(*leaves)
        out.backward()
        return out.data + leaves[0].grad

    return backward if isinstance(work, Scalars) else None


def bare_products(work):
    """The matrix products of a training step and nothing else, by NumPy's BLAS into ready buffers."""
    if not isinstance(work, Training):
        return None
    x, _, layers, _ = work.data()
    products = []
    for k, (weight, _) in enumerate(layers):
        u = x @ weight.T
        products += [(x, weight.T, u), (u.T, x, weight.copy()), *[(u, weight, x.copy())] * (k > 0)]
        x = u

    def run():
        for a, b, out in products:
            np.dot(a, b, out)

    return run


CONTENDERS = {
    "eager": deltagrad,
    "jit": partial(deltagrad, backend="native"),
    "jit, numpy": partial(deltagrad, backend="numpy"),
    "PyTorch": pytorch,
    "PyTorch, 1 thread": partial(pytorch, threads=1),
    "torch.compile": partial(pytorch, compiled=True),
    "jax.jit": jax_jit,
    "HIPS autograd": hips,
    "MyGrad": mygrad,
    "micrograd": micrograd,
    "bare products": bare_products,
}

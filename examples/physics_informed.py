"""A network learns u″ = -π² sin(πx) with u(0) = u(1) = 0 from the equation alone. The solution is sin(πx)."""

import numpy as np

import nn
from autograd import grad, jit


def main():
    model = nn.MLP([1, 16, 1], activation=nn.tanh, rng=0)
    opt = nn.Adam(model.parameters(), lr=0.02)

    def u(x):
        return x * (1 - x) * model(x)  # zero at both ends, whatever the network says

    def derivative(f):
        return grad(lambda x: f(x).sum())  # each row of f(x) depends on its own row of x alone

    @jit
    def step(x):
        opt.zero_grad()
        loss = nn.mse_loss(derivative(derivative(u))(x), -(np.pi**2) * np.sin(np.pi * x))
        loss.backward()
        opt.step()
        return loss

    x = np.linspace(0, 1, 32)[:, None]
    for _ in range(3000):
        loss = step(x)
        opt.lr *= 0.999
    error = np.abs(u(x).numpy() - np.sin(np.pi * x)).max()
    print(f"residual {loss:.1e}, largest error against sin(πx) {error:.1e}")
    return error


if __name__ == "__main__":
    main()

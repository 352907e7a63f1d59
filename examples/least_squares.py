"""Least squares by gradient descent, with one input and with several, against the normal equations."""

import numpy as np

import nn


def descend(x, y):
    model = nn.Linear(x.shape[1], 1, rng=0)
    opt = nn.SGD(model.parameters(), lr=0.2)
    for _ in range(200):
        opt.zero_grad()
        nn.mse_loss(model(x)[:, 0], y).backward()
        opt.step()
    return np.append(model.weight.numpy(), model.bias.numpy())


def main():
    rng, gaps = np.random.default_rng(0), []
    for slopes in ([2.0], [1.0, -3.0, 0.5]):
        x = rng.normal(size=(100, len(slopes)))
        y = x @ slopes + 4 + rng.normal(0, 0.3, 100)
        design = np.column_stack([x, np.ones(100)])
        found, exact = descend(x, y), np.linalg.solve(design.T @ design, design.T @ y)
        print(f"slopes and intercept by descent  {found}\nby the normal equations          {exact}\n")
        gaps.append(np.abs(found - exact).max())
    return max(gaps)


if __name__ == "__main__":
    main()

"""Wave speeds in three layers from one seismogram, with a checkpoint for each stretch of time."""

import numpy as np

from autograd import checkpoint

layer = np.repeat([0, 1, 2], 10)


def loss(speeds):
    courant = (0.4 * speeds[layer][1:-1]) ** 2
    before, now, misfit = np.zeros(30), np.zeros(30), 0

    def stretch(before, now, steps):
        trace = []
        for step in steps:
            after = 2 * now - before
            after[1:-1] += courant * np.diff(now, 2)
            after[3] += np.exp(-((step - 6) ** 2) / 8)
            before, now = now, after
            trace.append(now[16])
        return before, now, np.array(trace)

    for steps in np.arange(48).reshape(4, 12):
        before, now, trace = checkpoint(stretch)(before, now, steps)
        misfit += np.sum((trace - steps / 10) ** 2)
    return misfit


x0 = np.array([1.0, 1.4, 1.9])

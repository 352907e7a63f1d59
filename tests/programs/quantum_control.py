"""Quantum control: shape the pulse that flips a qubit, whatever its detuning."""

import numpy as np

sx, sy, sz = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])


def propagator(field, dt):
    strength = np.sqrt(np.dot(field, field))
    generator = np.einsum("k,kij->ij", np.asarray(field) / strength, [sx, sy, sz])
    return np.cos(strength * dt) * np.eye(2) - 1j * np.sin(strength * dt) * generator


def fidelity(pulse, detuning):
    psi = np.array([1, 0], dtype=complex)
    for amplitude in pulse:
        psi[:] = propagator([amplitude.real, amplitude.imag, detuning], 0.3) @ psi
    return abs(np.vdot([0, 1], psi)) ** 2


def loss(params):
    pulse = np.polyval(params[:3], np.linspace(-1, 1, 5)) * np.exp(1j * np.linspace(0, params[3], 5))
    roughness = np.sum(np.abs(np.diff(np.concatenate([[0], pulse, [0]]))) ** 2)
    return 1 - np.mean([fidelity(pulse, detuning) for detuning in (-0.2, 0.3)]) + 0.01 * roughness


x0 = np.array([-0.4, 0.2, 1.1, 0.5])

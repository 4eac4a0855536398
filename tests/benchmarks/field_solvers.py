"""Simulators that return a curve or a field. The learner is developed on `FIELDS`, and judged on `HELD_BACK_FIELDS`."""

import numpy as np
import openturns as ot
from solvers import _conduction, around, field_modes, load, problem, trajectory, uniforms


def oscillator():
    """The displacement of a damped, forced mass at 51 times, from a fixed start."""

    def solver(x):
        stiffness, damping, force, pace = x.T

        def rate(t, y):
            return y[1], force * np.cos(pace * t) - damping * y[1] - stiffness * y[0]

        path = trajectory(rate, [np.ones(len(x)), 0.0], 10.0, 200)[3::4, 0]
        return np.vstack([np.ones(len(x)), path]).T

    return problem(uniforms((0.7, 1.6), (0.05, 0.4), (0.1, 0.5), (0.6, 1.4)), solver)


def diffusion(modes=50, nodes=101):
    """The head along a recharged strip between two rivers, whose conductivity is a log-normal field."""
    s = (np.arange(100) + 0.5) / 100
    shapes = field_modes(s[:, None], 0.2, modes)
    spread = np.array([np.interp(np.linspace(0, 100, nodes), np.arange(101), row) for row in np.eye(101)])

    def solver(x):
        resistance = np.exp(-0.5 * x @ shapes)
        divide = (resistance @ s / resistance.sum(axis=1))[:, None]
        return np.pad(np.cumsum(resistance * (divide - s), axis=1) / 100, [(0, 0), (1, 0)]) @ spread

    return problem([ot.Normal()] * modes, solver)


def blocks():
    """The temperature in 81 cells of nine heated blocks."""
    return problem(
        [ot.LogUniform(-1.2, 1.2)] * 9,
        lambda x: _conduction(np.kron(x.reshape(-1, 3, 3), np.ones((3, 3))), 1, 0).reshape(len(x), -1),
    )


def outbreak():
    """The infected share of a population on 60 days."""

    def solver(x):
        contact, onset, recovery, seed, caution, waning = x.T

        def rate(t, y):
            new = contact * y[0] * y[2] / (1 + caution * y[2])
            return waning * (1 - y.sum(axis=0)) - new, new - onset * y[1], onset * y[1] - recovery * y[2]

        return trajectory(rate, [1 - seed, seed, 0.0], 120.0, 240)[3::4, 2].T

    laws = [around(0.45, 0.15), around(0.3, 0.2), around(0.13, 0.15), around(2e-3, 0.5)]
    return problem([*laws, *uniforms((0, 6), (0, 0.01))], solver)


def kinetics():
    """An intermediate's concentration at 40 times in a batch that warms itself."""

    def solver(x):
        first, second, energy, heat, cooling, start, order = x.T

        def rate(t, y):
            made = first * np.exp(energy * y[2]) * np.maximum(y[0], 0) ** order
            return -made, made - second * np.exp(0.5 * energy * y[2]) * y[1], heat * made - cooling * y[2]

        return trajectory(rate, [start, 0.0, 0.0], 6.0, 160)[3::4, 1].T

    laws = [around(0.8, 0.3), around(0.4, 0.3), *uniforms((1, 3), (0.2, 0.7), (0.5, 2), (0.7, 1.3), (1, 1.8))]
    return problem(laws, solver)


def beam():
    """The deflection at 41 points of a beam on an elastic bed, under a moving and a spread load."""
    count = 41
    s, second = np.linspace(0, 1, count + 2)[1:-1], np.diff(np.eye(count + 2), 2, axis=0)[:, 1:-1] * (count + 1) ** 2

    def solver(x):
        stiffness = np.array([np.interp(s, [0, 0.33, 0.67, 1], row) for row in x[:, :4]])
        bed, weight, place, spread = x[:, 4:].T[..., None]
        matrix = (second.T * stiffness[:, None]) @ second + bed[..., None] * np.eye(count)
        forces = spread + weight * np.exp(-(((s - place) / 0.08) ** 2)) / 0.14
        return np.linalg.solve(matrix, forces[..., None])[..., 0]

    return problem([*[around(1, 0.25)] * 4, around(500, 0.5), load(1, 0.3), ot.Uniform(0.2, 0.8), load(1, 0.2)], solver)


def breakthrough():
    """A decaying, sorbed tracer at 50 times, at the end of a column of 30 cells."""

    def solver(x):
        speed, dispersion, retardation, decay, length, capacity = x.T

        def rate(t, y):
            c = np.vstack([np.exp(-((t / length) ** 4)), y, y[-1]])
            flow = 30 * speed * (c[:-2] - y) + 900 * dispersion * np.diff(c, 2, axis=0)
            return (flow - decay * y) / (1 + retardation / (1 + capacity * np.abs(y)) ** 2)

        return trajectory(rate, np.zeros((30, len(x))), 5.0, 400)[7::8, -1].T

    laws = [around(1, 0.15), ot.Uniform(0.005, 0.03), around(0.8, 0.3), around(0.3, 0.4)]
    return problem([*laws, *uniforms((0.5, 1.2), (0, 1.5))], solver)


def spectrum():
    """The top floor's response, in decibels, at 60 frequencies of a three-storey frame."""
    paces, drift = np.linspace(0.1, 2.4, 60)[:, None, None], np.eye(3) - np.eye(3, k=-1)

    def solver(x):
        stiffness, mass = (drift.T * x[:, None, :3]) @ drift, x[:, 3:6, None] * np.eye(3)
        matrix = stiffness[:, None] * (1 + 1j * x[:, 6, None, None, None]) - paces**2 * mass[:, None]
        return 20 * np.log10(np.abs(np.linalg.inv(matrix)[..., 2, 2]))

    return problem([*[around(1, 0.1)] * 3, *[around(1, 0.05)] * 3, ot.Uniform(0.12, 0.25)], solver)


def fin():
    """The temperature at 40 points of a radiating fin whose conductivity changes as it warms."""

    def solver(x):
        conductivity, slope, convection, emission, base, air, taper = x.T[..., None]
        area, t, difference = 1 - taper * np.linspace(0, 1, 40), np.tile(base, 40), np.eye(40) - np.eye(40, k=-1)
        for _ in range(12):
            face = 1600 * conductivity * area * (1 + slope * (t - 1))
            loss = convection + emission * (t**2 + air**2) * (t + air)
            right = loss * air + face * base * np.eye(1, 40)
            matrix = (difference.T * face[:, None]) @ difference + loss[..., None] * np.eye(40)
            t = np.linalg.solve(matrix, right[..., None])[..., 0]
        return t

    laws = [around(1, 0.2), ot.Uniform(-0.3, 0.5), around(2, 0.4), ot.Uniform(0.1, 0.9), around(1.6, 0.08)]
    return problem([*laws, around(1, 0.04), ot.Uniform(0, 0.7)], solver)


def glucose():
    """Blood sugar at 48 times after a meal, by a minimal model."""

    def solver(x):
        uptake, lag, sensitivity, secretion, clearance, meal, emptying, threshold = x.T

        def rate(t, y):
            fed = meal * t * np.exp(-t / emptying) / emptying**2
            sugar = fed - uptake * (y[0] - 1) - y[1] * y[0]
            return (
                sugar,
                lag * (sensitivity * y[2] - y[1]),
                secretion * np.maximum(y[0] - threshold, 0) - clearance * y[2],
            )

        return trajectory(rate, [np.ones(len(x)), 0.0, 0.0], 4.0, 192)[3::4, 0].T

    means = [(1.2, 0.25), (1.5, 0.3), (1, 0.4), (6, 0.3), (5, 0.2), (2.5, 0.2), (0.6, 0.25), (1.05, 0.03)]
    return problem([around(*each) for each in means], solver)


def aquifer():
    """The head in 100 cells of a recharged log-normal aquifer."""
    axis = (np.arange(10) + 0.5) / 10
    modes = field_modes(np.array([(a, 0.8 * b) for a in axis for b in axis]), 0.7, 12)
    return problem(
        [ot.Normal()] * 12, lambda x: _conduction(np.exp(0.7 * x @ modes).reshape(-1, 10, 10), 3, 1).reshape(len(x), -1)
    )


def hydrograph():
    """A storm's outflow at 60 times from three nonlinear reservoirs."""

    def solver(x):
        rain, duration, infiltration, first, second, third, power = x.T

        def rate(t, y):
            flows = np.array([first, second, third]) * np.maximum(y, 0) ** power
            inflow = np.maximum(rain * np.exp(-(((t - 2) / duration) ** 2)) - infiltration, 0)
            return np.array([inflow, *flows[:2]]) - flows

        return (third * np.maximum(trajectory(rate, np.zeros((3, len(x))), 12.0, 240)[3::4, 2], 0) ** power).T

    laws = [load(2, 0.25), ot.Uniform(0.7, 1.5), ot.Uniform(0.1, 0.5), *[around(0.9, 0.25)] * 3, ot.Uniform(1.1, 1.7)]
    return problem(laws, solver)


def motor():
    """The speed at 50 times of a motor under a saturating controller."""

    def solver(x):
        gain, reset, inertia, friction, lag, most = x.T

        def rate(t, y):
            asked = most * np.tanh((gain * (1 - y[0]) + reset * y[2]) / most)
            return (y[1] - friction * y[0]) / inertia, (asked - y[1]) / lag, 1 - y[0]

        return trajectory(rate, np.zeros((3, len(x))), 8.0, 200)[3::4, 0].T

    return problem(
        [around(*each) for each in [(2, 0.2), (1.5, 0.2), (1, 0.2), (0.4, 0.3), (0.2, 0.2), (2, 0.15)]], solver
    )


def smoke():
    """The ground concentration of a plume at 12 by 9 receptors."""
    along, across = (each.ravel() for each in np.meshgrid(np.linspace(0.5, 3, 12), np.linspace(-0.4, 0.4, 9)))

    def solver(x):
        source, wind, heading, stack, buoyancy, mixing, growth = x.T[..., None]
        down, side = (
            along * np.cos(heading) + across * np.sin(heading),
            across * np.cos(heading) - along * np.sin(heading),
        )
        width, height = mixing * down**growth, stack + buoyancy * down ** (2 / 3) / wind
        return source / (wind * width**2) * np.exp(-(side**2 + 2 * height**2) / (2 * width**2))

    laws = [around(1, 0.2), around(4, 0.3), ot.Normal(0, 0.07), ot.Uniform(0.05, 0.12), around(0.2, 0.3)]
    return problem([*laws, around(0.25, 0.2), ot.Uniform(0.75, 0.95)], solver)


FIELDS = {
    each.__name__: each for each in (oscillator, diffusion, blocks, outbreak, kinetics, beam, breakthrough, spectrum)
}
HELD_BACK_FIELDS = {each.__name__: each for each in (fin, glucose, aquifer, hydrograph, motor, smoke)}

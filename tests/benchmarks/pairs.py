"""Solvers with a cheaper version: a coarser mesh, a longer step, or physics left out.

Each builder gives the law and a solver that takes `rough`. Those of `HELD_BACK_PAIRS` are never tuned on.
"""

from functools import partial

import numpy as np
import openturns as ot
from solvers import _conduction, around, field_modes, load, problem, trajectory, uniforms


def aquifer():
    """Flow through a log-normal field, on 12 or 4 cells a side."""
    axis = (np.arange(12) + 0.5) / 12
    modes = field_modes(np.array([(a, 1.3 * b) for a in axis for b in axis]), 0.6, 10)

    def solver(x, rough):
        k = np.exp(x @ modes).reshape(-1, 12, 12)[:, rough :: 1 + 2 * rough, rough :: 1 + 2 * rough]
        return np.sum(2 * k[:, -1] * _conduction(k, 0, 1)[:, -1], axis=1)

    return [ot.Normal()] * 10, solver


def blocks():
    """Mean temperature of nine heated blocks, with nine cells to a block or one."""

    def solver(x, rough):
        return _conduction(np.kron(x.reshape(-1, 3, 3), np.ones([3 - 2 * rough] * 2)), 1, 0).mean(axis=(1, 2))

    return [ot.LogUniform(-1.5, 1.5)] * 9, solver


def outbreak():
    """Peak of the infectious under a lockdown; roughly, with the latent stage merged into the next."""

    def solver(x, rough):
        r0, latent, infectious, day, cut, seed = x.T

        def rate(t, y):
            contact = r0 * (1 - cut / (1 + np.exp((day - t) / 3))) * y[0]
            if rough:
                growth = (contact - 1) * y[2] / (infectious + latent)
                return [-contact * y[2] / (infectious + latent), 0 * y[1], growth]
            new = contact * y[2] / infectious
            return [-new, new - y[1] / latent, y[1] / latent - y[2] / infectious]

        return trajectory(rate, [1 - seed, seed, seed], 200, 200)[:, 2].max(axis=0)

    return [*uniforms((2.2, 4), (3, 6), (4, 8), (25, 60), (0.2, 0.6)), ot.LogUniform(-9, -7)], solver


def pulse():
    """Largest displacement of a hardening oscillator; roughly, with steps eight times as long and no damping."""

    def solver(x, rough):
        mass, damping, spring, cubic, force, length = x.T

        def rate(t, y):
            push = force * np.exp(-(((t - 2) / length) ** 2)) - damping * y[1] * (not rough)
            return [y[1], (push - spring * y[0] - cubic * y[0] ** 3) / mass]

        return np.abs(trajectory(rate, [0 * mass, 0.0], 5, 30 if rough else 240)[:, 0]).max(axis=0)

    laws = [around(1, 0.1), around(0.3, 0.3), around(4, 0.15), around(3, 0.3), load(4, 0.2), ot.Uniform(0.3, 0.9)]
    return laws, solver


def cycles():
    """Prey after about two cycles, in 240 steps or 18."""

    def solver(x, rough):
        a, b, c, d, *start = x.T
        path = trajectory(lambda t, y: [y[0] * (a - b * y[1]), y[1] * (d * y[0] - c)], start, 12, 18 if rough else 240)
        return path[-1, 0]

    return [around(mean, 0.08) for mean in (1.0, 0.1, 1.5, 0.075, 12, 6)], solver


def batch():
    """Yield of the intermediate in a cooled batch; roughly, with no heat of reaction."""

    def solver(x, rough):
        k1, k2, e1, e2, heat, cooling, jacket, feed = x.T

        def rate(t, y):
            warmth = 1 / 340 - 1 / y[2]
            first, second = k1 * np.exp(e1 * warmth) * y[0] ** 2, k2 * np.exp(e2 * warmth) * y[1]
            return [-first, first - second, heat * first * (not rough) - cooling * (y[2] - jacket)]

        return trajectory(rate, [feed, 0.0, 330.0], 4, 200)[-1, 1]

    laws = [around(1, 0.3), around(0.15, 0.3), ot.Normal(5e3, 400), ot.Normal(8e3, 600), ot.Uniform(30, 50)]
    return [*laws, around(1.5, 0.2), ot.Triangular(330, 340, 355), ot.Normal(1, 0.05)], solver


def frame():
    """Second frequency of a seven-storey frame; roughly, by Rayleigh and Ritz on the first three uniform modes."""
    drift = np.eye(7) - np.eye(7, k=-1)
    shapes = np.linalg.eigh(drift.T @ drift)[1]

    def solver(x, rough):
        kept = shapes[:, : 3 if rough else 7]
        root = np.linalg.inv(np.linalg.cholesky(np.einsum("nb,bi,bj->nij", x[:, 7:], kept, kept)))
        stiffness = np.einsum("nb,bi,bj->nij", x[:, :7], drift @ kept, drift @ kept)
        return np.sqrt(np.linalg.eigvalsh(root @ stiffness @ root.swapaxes(1, 2))[:, 1])

    return [around(k, 0.2) for k in np.linspace(9e3, 5e3, 7)] + [around(20, 0.1)] * 7, solver


def shot():
    """Distance flown in eight seconds; roughly, with no wind and in ten steps."""

    def solver(x, rough):
        speed, angle, drag, mass, wind = x.T

        def rate(t, y):
            relative = y[1] - wind * (not rough)
            loss = drag / mass * np.hypot(relative, y[2])
            return [y[1], -loss * relative, -9.81 - loss * y[2]]

        return trajectory(rate, [0.0, speed * np.cos(angle), speed * np.sin(angle)], 8, 10 if rough else 80)[-1, 0]

    return [ot.Normal(150, 10), ot.Uniform(0.4, 1.1), around(0.006, 0.3), around(2, 0.1), ot.Normal(0, 4)], solver


def strut():
    """Buckling load of a column of five segments on an elastic bed, on 39 nodes or 5."""

    def solver(x, rough):
        count = 5 if rough else 39
        bend = (np.eye(count, k=1) + np.eye(count, k=-1) - 2 * np.eye(count)) * (count + 1) ** 2
        whitening = np.linalg.inv(np.linalg.cholesky(-bend))
        stiffness = (bend * x[:, None, np.arange(count) * 5 // count]) @ bend + x[:, 5, None, None] * np.eye(count)
        return np.linalg.eigvalsh(whitening @ stiffness @ whitening.T)[:, 0]

    return [around(1, 0.3)] * 5 + uniforms((0, 300)), solver


def dose():
    """Concentration a day after a dose; roughly, with a clearance that never saturates."""

    def solver(x, rough):
        uptake, volume, fastest, half, outward, back, amount = x.T

        def rate(t, y):
            exchange, cleared = outward * y[1] - back * y[2], fastest * y[1] / (half * volume + y[1] * (not rough))
            return [-uptake * y[0], uptake * y[0] - cleared - exchange, exchange]

        return trajectory(rate, [amount, 0.0, 0.0], 24, 120)[-1, 1] / volume

    laws = [around(*pair) for pair in [(1, 0.3), (40, 0.2), (20, 0.3), (4, 0.3), (0.3, 0.3), (0.15, 0.3)]]
    return [*laws, ot.Uniform(300, 500)], solver


def ride():
    """RMS acceleration of a quarter car; roughly, with a massless wheel."""
    s = 1j * np.geomspace(1, 200, 200)

    def solver(x, rough):
        body, wheel, spring, damper, tyre, speed = x.T[:, :, None]
        link = spring + damper * s
        gain = s**2 * tyre * link / ((body * s**2 + link) * (wheel * (not rough) * s**2 + link + tyre) - link**2)
        return np.sqrt(np.sum(np.abs(gain) ** 2 * 1e-6 * speed / np.abs(s), axis=1))

    laws = [ot.Triangular(250, 300, 450), ot.Normal(40, 3), around(2e4, 0.2), ot.LogUniform(6, 8.3)]
    return [*laws, around(1.8e5, 0.15), ot.WeibullMin(22, 4, 5)], solver


def solute():
    """Mass of a sorbing solute that has passed a boundary, on 30 cells or 6."""

    def solver(x, rough):
        speed, dispersion, sorption, exponent, decay, duration = x.T
        cells = 6 if rough else 30
        c, passed, step = np.zeros((cells + 2, len(x))), 0.0, 0.3 / cells
        for t in step * np.arange(10 * cells):
            c[0], c[-1] = 1 / (1 + np.exp((t - duration) * 15)), c[-2]
            flux = speed * (c[:-1] - cells * dispersion * np.diff(c, axis=0))
            retardation = 1 + sorption * (c[1:-1] + 0.05) ** (exponent - 1)
            c[1:-1] -= step * (cells * np.diff(flux, axis=0) + decay * c[1:-1]) / retardation
            passed = passed + step * flux[-1]
        return passed

    return uniforms((0.5, 1.2), (0.005, 0.02), (0.2, 1.5), (0.6, 1), (0, 0.6), (0.3, 1.2)), solver


def river():
    """Depth upstream of a weir; roughly, with no flood plain and in six steps."""

    def solver(x, rough):
        flow, channel, plain, width, fall, bank, weir = x.T

        def rate(t, y):
            beside = plain * 150 * np.maximum(y[0] - bank, 0) ** (5 / 3) * (not rough)
            friction = (flow / (channel * width * y[0] ** (5 / 3) + beside)) ** 2
            return [(friction - fall) / (1 - flow**2 / (9.81 * width**2 * y[0] ** 3))]

        return trajectory(rate, [weir + (flow / (1.7 * width)) ** (2 / 3)], 3000, 6 if rough else 60)[-1, 0]

    laws = [load(250, 0.3), ot.Normal(32, 3), ot.Uniform(8, 20), ot.Triangular(45, 50, 60)]
    return laws + uniforms((4e-4, 1e-3), (2.5, 4), (1, 2.5)), solver


def swing():
    """Angle of a damped, driven pendulum after four seconds; roughly, by the small-angle law."""

    def solver(x, rough):
        length, damping, drive, pace, *start = x.T

        def rate(t, y):
            return [y[1], drive * np.cos(pace * t) - damping * y[1] - 9.81 / length * (y[0] if rough else np.sin(y[0]))]

        return trajectory(rate, start, 4, 100)[-1, 0]

    laws = [around(2, 0.1), around(0.3, 0.3), *uniforms((0, 1), (1, 2), (0.4, 1.2)), ot.Normal(0, 0.4)]
    return laws, solver


def fine_and_coarse(build):
    laws, solver = build()
    return [problem(laws, partial(solver, rough=rough)) for rough in (False, True)]


PAIRS = {build.__name__: build for build in (aquifer, blocks, outbreak, pulse, cycles, batch, frame, shot)}
HELD_BACK_PAIRS = {build.__name__: build for build in (strut, dose, ride, solute, river, swing)}

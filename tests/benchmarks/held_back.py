"""Twelve simulators of other kinds than those in `solvers.py`. Judge on them, and tune nothing to them."""

import numpy as np
import openturns as ot
from solvers import around, load, problem, trajectory, uniforms


def column():
    """Buckling load of a pinned column of five segments, on an elastic bed and a spring."""
    count = 19
    bend = (np.eye(count, k=1) + np.eye(count, k=-1) - 2 * np.eye(count)) * (count + 1) ** 2
    whitening = np.linalg.inv(np.linalg.cholesky(-bend))

    def solver(x):
        stiffness = np.einsum("ia,ni,ib->nab", bend, x[:, np.arange(count) * 5 // count], bend, optimize=True)
        stiffness += x[:, 5, None, None] * np.eye(count)
        stiffness[:, 7, 7] += x[:, 6] * (count + 1)
        return np.linalg.eigvalsh(whitening @ stiffness @ whitening.T)[:, 0]

    return problem([around(1, 0.25)] * 5 + uniforms((0, 150), (10, 120)), solver)


def radiator():
    """Heat shed by a tapered fin that convects and radiates, by Newton's method."""
    count = 16
    faces = np.arange(count) / count
    drop = np.eye(count, k=-1) - np.eye(count)

    def solver(x):
        conductivity, film, emissivity, length, thickness, taper, base, air = x.T[:, :, None]
        links = conductivity * thickness * (1 - taper * faces) * count / length
        matrix, t = np.einsum("fa,nf,fb->nab", drop, links, drop, optimize=True), base * np.ones(count)
        for _ in range(8):
            loss = 2 * length / count * (film * (t - air) + 5.67e-8 * emissivity * (t**4 - air**4))
            slope = 2 * length / count * (film + 4 * 5.67e-8 * emissivity * t**3)
            excess = matrix @ (t - base)[..., None] + loss[..., None]
            t = t - np.linalg.solve(matrix + slope[..., None] * np.eye(count), excess)[..., 0]
        return loss.sum(axis=1)

    laws = [around(60, 0.3), around(25, 0.4), ot.Beta(5, 2, 0, 1)]
    return problem(laws + uniforms((0.03, 0.12), (1e-3, 4e-3), (0, 0.8), (500, 1000), (270, 320)), solver)


def water_network():
    """Lowest head in a looped network of seven pipes."""
    pipes = [(0, 1), (1, 2), (1, 3), (2, 4), (3, 4), (2, 3), (0, 3)]
    incidence = np.array([np.eye(5)[b] - np.eye(5)[a] for a, b in pipes])[:, 1:]

    def solver(x):
        resistance, demand = 0.02 / x[:, :7] ** 4.87, np.pad(x[:, 7:], ((0, 0), (1, 0)))
        flow = np.full_like(resistance, 0.05)
        for _ in range(30):
            conductance = 1 / (resistance * (np.abs(flow) + 1e-6) ** 0.852)
            matrix = np.einsum("pa,np,pb->nab", incidence, conductance, incidence, optimize=True)
            head = -np.linalg.solve(matrix, demand[..., None])[..., 0]
            flow = (flow - conductance * (head @ incidence.T)) / 2
        return head.min(axis=1)

    diameters = uniforms(*[(0.8 * d, 1.2 * d) for d in (0.2, 0.15, 0.12, 0.1, 0.1, 0.08, 0.12)])
    return problem(diameters + [load(0.04, 0.25)] * 3, solver)


def drug():
    """Concentration a day after a dose, with two compartments and a clearance that saturates."""

    def solver(x):
        uptake, volume, fastest, half, outward, back, dose = x.T

        def rate(t, y):
            exchange = outward * y[1] - back * y[2]
            return [-uptake * y[0], uptake * y[0] - fastest * y[1] / (half * volume + y[1]) - exchange, exchange]

        return trajectory(rate, [dose, 0.0, 0.0], 24, 120)[-1, 1] / volume

    laws = [around(*pair) for pair in [(1, 0.3), (40, 0.2), (20, 0.3), (4, 0.3), (0.3, 0.3), (0.15, 0.3)]]
    return problem([*laws, ot.Uniform(300, 500)], solver)


def suspension():
    """RMS acceleration of a quarter car on a random road."""
    s = 1j * np.geomspace(1, 200, 200)

    def solver(x):
        body, wheel, spring, damper, tyre, speed = x.T[:, :, None]
        link = spring + damper * s
        gain = s**2 * tyre * link / ((body * s**2 + link) * (wheel * s**2 + link + tyre) - link**2)
        return np.sqrt(np.sum(np.abs(gain) ** 2 * 1e-6 * speed / np.abs(s), axis=1))

    laws = [ot.Triangular(250, 300, 450), ot.Normal(40, 3), around(2e4, 0.2), ot.LogUniform(6, 8.3)]
    return problem([*laws, around(1.8e5, 0.15), ot.WeibullMin(22, 4, 5)], solver)


def slope():
    """Factor of safety of a two-layer slope: the least over slip circles, by the method of slices."""
    grid = np.meshgrid(np.linspace(3, 13, 5), np.linspace(12, 24, 4), np.linspace(-5, 3, 5))
    across, up, lowest = (each.reshape(-1, 1) for each in grid)
    sines = np.linspace(-0.95, 0.95, 40)
    cosines, radius = np.sqrt(1 - sines**2), up - lowest
    bottom = up - radius * cosines
    height = np.maximum(np.clip((across + radius * sines) / 2, 0, 10) - bottom, 0)
    bottom, height = (each[height @ sines > 5] for each in (bottom, height))

    def solver(x):
        upper, lower, upper_angle, lower_angle, weight, pores, quake = x.T[:, :, None, None]
        friction = np.where(bottom > 1, np.tan(upper_angle), np.tan(lower_angle))
        holding = np.where(bottom > 1, upper, lower) * (height > 0) / cosines
        holding = holding + weight * height * cosines * (1 - pores) * friction
        return (holding.sum(axis=2) / np.sum(weight * height * (sines + quake * cosines), axis=2)).min(axis=1)

    laws = [around(12, 0.3), around(25, 0.3), ot.Normal(0.52, 0.04), ot.Normal(0.3, 0.04), ot.Normal(19, 1)]
    return problem(laws + uniforms((0, 0.4), (0, 0.15)), solver)


def plume():
    """Mass of a sorbing, decaying solute that has passed a boundary, by upwind differences."""

    def solver(x):
        speed, dispersion, sorption, exponent, decay, duration = x.T
        c, passed = np.zeros((32, len(x))), 0.0
        for step in range(300):
            c[0], c[-1] = 1 / (1 + np.exp((step / 100 - duration) * 15)), c[-2]
            flux = speed * (c[:-1] - 30 * dispersion * np.diff(c, axis=0))
            retardation = 1 + sorption * (c[1:-1] + 0.05) ** (exponent - 1)
            c[1:-1] -= 0.01 * (30 * np.diff(flux, axis=0) + decay * c[1:-1]) / retardation
            passed = passed + 0.01 * flux[-1]
        return passed

    return problem(uniforms((0.5, 1.2), (0.005, 0.02), (0.2, 1.5), (0.6, 1), (0, 0.6), (0.3, 1.2)), solver)


def solar_cell():
    """Greatest power of a cell with two diodes."""
    voltage = np.linspace(0.2, 0.8, 600)

    def solver(x):
        light, first, second, series, shunt, temperature = x.T[:, :, None]
        thermal = 8.617e-5 * temperature
        growth = (temperature / 300) ** 3 * np.exp(1.12 / 0.02585 - 1.12 / thermal)
        current = light - first * growth * np.expm1(voltage / thermal) - voltage / shunt
        current = np.maximum(current - second * growth**0.5 * np.expm1(voltage / thermal / 2), 0)
        return np.max(current * (voltage - series * current), axis=1)

    laws = [ot.Beta(3, 2, 1, 9), ot.LogUniform(-24, -21), ot.LogUniform(-14, -10), around(0.008, 0.4)]
    return problem([*laws, around(5, 0.6), ot.Normal(315, 10)], solver)


def coating():
    """Mean reflectance of four thin films over a band, by transfer matrices."""
    waves = np.linspace(480, 620, 12)

    def solver(x):
        electric, magnetic = np.ones((len(x), 12), complex), np.full((len(x), 12), 1.52 + 0j)
        for thickness, index in zip(x.T[:4, :, None], x.T[[4, 5, 4, 6], :, None]):
            cos, sin = np.cos(phase := 2 * np.pi * index * thickness / waves), np.sin(phase)
            electric, magnetic = (
                cos * electric + 1j * sin * magnetic / index,
                1j * index * sin * electric + cos * magnetic,
            )
        return np.mean(np.abs((electric - magnetic) / (electric + magnetic)) ** 2, axis=1)

    indices = [ot.Normal(2.1, 0.04), ot.Normal(1.46, 0.02), ot.Normal(1.38, 0.02)]
    return problem([ot.Normal(mean, 4) for mean in (16, 32, 125, 92)] + indices, solver)


def crack():
    """Cycles until a crack in a strip breaks it, by Forman's law. The output has a heavy tail."""
    steps = np.linspace(0, 1, 150)

    def solver(x):
        start, constant, power, stress, ratio, toughness, width = x.T[:, :, None]
        size = start * (0.49 * width / start) ** steps
        intensity = stress * np.sqrt(np.pi * size / np.cos(np.pi * size / width))
        slowness = np.maximum(1 - intensity / ((1 - ratio) * toughness), 0) / (constant * (intensity / 10) ** power)
        return np.mean(slowness * size * np.log(0.49 * width / start), axis=1)

    laws = [around(1e-3, 0.4), around(1e-8, 0.3), ot.Normal(3, 0.15), load(90, 0.15), ot.Uniform(0, 0.5)]
    return problem([*laws, ot.WeibullMin(60, 8), ot.Uniform(0.06, 0.12)], solver)


def backwater():
    """Depth of a river with a flood plain, three kilometres upstream of a weir."""

    def solver(x):
        flow, channel, plain, width, fall, bank, weir = x.T

        def rate(t, y):
            conveyance = channel * width * y[0] ** (5 / 3) + plain * 150 * np.maximum(y[0] - bank, 0) ** (5 / 3)
            return [((flow / conveyance) ** 2 - fall) / (1 - flow**2 / (9.81 * width**2 * y[0] ** 3))]

        return trajectory(rate, [weir + (flow / (1.7 * width)) ** (2 / 3)], 3000, 100)[-1, 0]

    laws = [load(250, 0.3), ot.Normal(32, 3), ot.Uniform(8, 20), ot.Triangular(45, 50, 60)]
    return problem(laws + uniforms((4e-4, 1e-3), (2.5, 4), (1, 2.5)), solver)


def american_put():
    """Price of an option that may be exercised early, on a binomial tree."""
    count = 60

    def solver(x):
        price, volatility, interest, dividend, years = x.T
        up = np.exp(volatility * np.sqrt(years / count))
        chance = (np.exp((interest - dividend) * years / count) - 1 / up) / (up - 1 / up)
        value = np.zeros((count + 2, len(x)))
        for step in range(count, -1, -1):
            held = np.exp(-interest * years / count) * (chance * value[1:] + (1 - chance) * value[:-1])
            value = np.maximum(held, 100 - price * up ** np.arange(-step, step + 1, 2.0)[:, None])
        return value[0]

    return problem([around(100, 0.15), *uniforms((0.1, 0.5), (0, 0.1), (0, 0.05), (0.1, 2))], solver)


HELD_BACK = {
    build.__name__: build
    for build in (
        *(column, radiator, water_network, drug, suspension, slope),
        *(plume, solar_cell, coating, crack, backwater, american_put),
    )
}

"""Twelve small simulators that the learner is developed on. Each is vectorised over its runs."""

import numpy as np
import openturns as ot
from problems import Problem


def around(mean, variation):
    """The log-normal law with this mean and coefficient of variation."""
    return ot.LogNormalMuSigma(mean, variation * mean).getDistribution()


def load(mean, variation):
    return ot.GumbelMuSigma(mean, variation * mean).getDistribution()


def uniforms(*ranges):
    return [ot.Uniform(*each) for each in ranges]


def problem(marginals, solver):
    def formula(x):
        return np.concatenate([solver(x[first : first + 250]) for first in range(0, len(x), 250)])

    return Problem(ot.JointDistribution(marginals), formula)


def trajectory(rate, state, end, steps):
    """Classical Runge-Kutta; the axes are time, variable and run."""
    y, h, path = np.array(np.broadcast_arrays(*state), float), end / steps, []
    for t in h * np.arange(steps):
        a = np.array(rate(t, y))
        b = np.array(rate(t + h / 2, y + h / 2 * a))
        c = np.array(rate(t + h / 2, y + h / 2 * b))
        y = y + h / 6 * (a + 2 * b + 2 * c + np.array(rate(t + h, y + h * c)))
        path.append(y)
    return np.array(path)


def _conduction(conductivity, source, left):
    """Finite volumes on the unit square, held at `left` and 0 on two sides and insulated on the others."""
    runs, m, _ = conductivity.shape
    k, cell = conductivity.reshape(runs, -1), np.arange(m * m).reshape(m, m)
    matrix, right = np.zeros((runs, m * m, m * m)), np.full((runs, m * m), source / m**2)
    for a, b in [(cell[:-1].ravel(), cell[1:].ravel()), (cell[:, :-1].ravel(), cell[:, 1:].ravel())]:
        face = 2 / (1 / k[:, a] + 1 / k[:, b])
        matrix[:, a, a] += face
        matrix[:, b, b] += face
        matrix[:, a, b] = matrix[:, b, a] = -face
    for side in (cell[0], cell[-1]):
        matrix[:, side, side] += 2 * k[:, side]
    right[:, cell[0]] += 2 * k[:, cell[0]] * left
    return np.linalg.solve(matrix, right[..., None]).reshape(runs, m, m)


def field_modes(points, length, count):
    """Karhunen-Loeve modes of a Matern 3/2 field of variance one, a row each."""
    r = 3**0.5 * np.linalg.norm(points[:, None] - points, axis=-1) / length
    values, vectors = np.linalg.eigh((1 + r) * np.exp(-r))
    modes = (vectors * np.sqrt(np.abs(values))).T[::-1][:count]
    return modes * np.sign(modes[:, :1])


def groundwater():
    """Head at a well in a log-normal aquifer."""
    axis = (np.arange(10) + 0.5) / 10
    modes = field_modes(np.array([(a, 1.3 * b) for a in axis for b in axis]), 0.5, 16)
    return problem([ot.Normal()] * 16, lambda x: _conduction(np.exp(x @ modes).reshape(-1, 10, 10), 0, 1)[:, 3, 6])


def thermal_block():
    """Mean temperature of nine heated blocks."""
    return problem(
        [ot.LogUniform(-1.5, 1.5)] * 9,
        lambda x: _conduction(np.kron(x.reshape(-1, 3, 3), np.ones((3, 3))), 1, 0).mean(axis=(1, 2)),
    )


def rod():
    """Displacement inside a clamped rod whose stiffness is a field of 40 modes."""
    s = (np.arange(100) + 0.5) / 100
    modes = field_modes(s[:, None], 0.12, 40)

    def solver(x):
        compliance = np.exp(-0.5 * x @ modes)
        reaction = (compliance @ s / compliance.sum(axis=1))[:, None]
        return (compliance * (reaction - s))[:, :37].sum(axis=1) / 100

    return problem([ot.Normal()] * 40, solver)


def truss():
    """Largest stress in a cantilever of three cross-braced bays."""
    nodes = np.array([(4.0 * i, 3.0 * j) for i in range(4) for j in range(2)])
    bars = [(2 * i + a, 2 * i + b) for i in range(3) for a, b in [(0, 2), (1, 3), (0, 3), (1, 2), (2, 3)]]
    lengths, strain = np.zeros(15), np.zeros((15, 8, 2))
    for bar, (a, b) in enumerate(bars):
        lengths[bar] = np.linalg.norm(nodes[b] - nodes[a])
        strain[bar, b] = (nodes[b] - nodes[a]) / lengths[bar] ** 2
        strain[bar, a] = -strain[bar, b]
    strain = strain.reshape(15, 16)[:, 4:]

    def solver(x):
        force = np.zeros((len(x), 12))
        force[:, [1, 5, 9]] = -x[:, 15:]
        stiffness = np.einsum("nb,bi,bj->nij", x[:, :15] * lengths, strain, strain)
        return np.abs(np.linalg.solve(stiffness, force[..., None])[..., 0] @ strain.T).max(axis=1)

    areas = [around(mean, 0.1) for mean in [30, 30, 12, 12, 8, 18, 18, 10, 10, 8, 8, 8, 8, 8, 8]]
    return problem(areas + [load(50, 0.2)] * 3, solver)


def building_modes():
    """Second natural frequency of a seven-storey shear frame."""
    drift = np.eye(7) - np.eye(7, k=-1)

    def solver(x):
        scaled = drift / np.sqrt(x[:, None, 7:])
        return np.sqrt(np.linalg.eigvalsh(np.einsum("nb,nbi,nbj->nij", x[:, :7], scaled, scaled))[:, 1])

    return problem([around(k, 0.2) for k in np.linspace(9e3, 5e3, 7)] + [around(20, 0.1)] * 7, solver)


def epidemic():
    """Peak of the infectious, with a lockdown."""

    def solver(x):
        r0, latent, infectious, day, cut, seed, waning = x.T

        def rate(t, y):
            new = r0 / infectious * (1 - cut / (1 + np.exp((day - t) / 3))) * y[0] * y[2]
            return [(1 - y.sum(axis=0)) / waning - new, new - y[1] / latent, y[1] / latent - y[2] / infectious]

        return trajectory(rate, [1 - seed, seed, 0.0], 200, 400)[:, 2].max(axis=0)

    ranges = [(2.2, 4), (3, 6), (4, 8), (25, 60), (0.2, 0.6)]
    return problem([ot.Uniform(*r) for r in ranges] + [ot.LogUniform(-9, -7), around(300, 0.3)], solver)


def duffing():
    """Largest displacement of a hardening oscillator under a pulse."""

    def solver(x):
        mass, damping, spring, cubic, force, length, speed = x.T

        def rate(t, y):
            pulse = force * np.exp(-(((t - 2) / length) ** 2))
            return [y[1], (pulse - damping * y[1] - spring * y[0] - cubic * y[0] ** 3) / mass]

        return np.abs(trajectory(rate, [0.0, speed], 8, 500)[:, 0]).max(axis=0)

    laws = [around(1, 0.1), around(0.15, 0.3), around(4, 0.15), around(3, 0.3), load(4, 0.2)]
    return problem([*laws, ot.Uniform(0.3, 0.9), ot.Normal(0, 0.3)], solver)


def predator_prey():
    """Prey after about two cycles."""

    def solver(x):
        a, b, c, d, prey, predators = x.T
        path = trajectory(lambda t, y: [y[0] * (a - b * y[1]), y[1] * (d * y[0] - c)], [prey, predators], 12, 240)
        return path[-1, 0]

    return problem([around(mean, 0.08) for mean in (1.0, 0.1, 1.5, 0.075, 12, 6)], solver)


def reactor():
    """Yield of the intermediate in a cooled, exothermic batch."""

    def solver(x):
        k1, k2, e1, e2, heat, cooling, jacket, feed = x.T

        def rate(t, y):
            warmth = 1 / 340 - 1 / y[2]
            first, second = k1 * np.exp(e1 * warmth) * y[0] ** 2, k2 * np.exp(e2 * warmth) * y[1]
            return [-first, first - second, heat * first - cooling * (y[2] - jacket)]

        return trajectory(rate, [feed, 0.0, 330.0], 4, 300)[-1, 1]

    laws = [around(1, 0.3), around(0.15, 0.3), ot.Normal(5e3, 400), ot.Normal(8e3, 600), ot.Uniform(30, 50)]
    return problem([*laws, around(1.5, 0.2), ot.Triangular(330, 340, 355), ot.Normal(1, 0.05)], solver)


def catchment():
    """Peak runoff of a soil store and four linear reservoirs, over 150 days of rain."""
    rng = np.random.default_rng(5)
    rain = rng.gamma(0.7, 14, 150) * (rng.random(150) < 0.35)

    def solver(x):
        capacity, shape, split, slow, quick, evaporation = x.T
        full, stores, peak = capacity / (1 + shape), np.zeros((4, len(x))), 0.0
        soil = 0.3 * full
        for day in rain:
            level = np.minimum(capacity * (1 - (1 - soil / full) ** (1 / (1 + shape))) + day, capacity)
            wet = full * (1 - (1 - level / capacity) ** (1 + shape))
            excess, soil = day - (wet - soil), wet * (1 - evaporation / full)
            flow = split * excess
            for store in stores[:3]:
                store += flow
                flow = quick * store
                store -= flow
            stores[3] += (1 - split) * excess
            peak = np.maximum(peak, flow + slow * stores[3])
            stores[3] *= 1 - slow
        return peak

    ranges = [(80, 500), (0.1, 2), (0.2, 0.95), (0.005, 0.1), (0.2, 0.8), (1.5, 4)]
    return problem([ot.Uniform(*r) for r in ranges], solver)


def ladder_filter():
    """Gain in decibels of a seventh-order filter near its cut-off."""

    def solver(x):
        s, voltage, current = 0.93j, np.ones(len(x), complex), 1 / x[:, 7] + 0j
        for i in range(7):
            if i % 2:
                voltage = voltage + current * (s * x[:, i] + x[:, 9 + i // 2])
            else:
                current = current + voltage * s * x[:, i]
        return -20 * np.log10(np.abs(voltage + current * x[:, 8]))

    parts = [ot.Normal(g, 0.03 * g) for g in (1.737, 1.258, 2.638, 1.344, 2.638, 1.258, 1.737)]
    return problem(parts + [ot.Uniform(0.95, 1.05)] * 2 + [around(0.02, 0.3)] * 3, solver)


def projectile():
    """Range with drag, wind shear and thinning air."""

    def solver(x):
        speed, angle, drag, mass, wind, shear, thinning, height = x.T

        def rate(t, y):
            relative = y[2] - wind * (1 + shear * y[1] / 100)
            loss = drag / mass * np.exp(-y[1] / thinning) * np.hypot(relative, y[3])
            return [y[2], y[3], -loss * relative, -9.81 - loss * y[3]]

        path = trajectory(rate, [0.0, height, speed * np.cos(angle), speed * np.sin(angle)], 40, 400)
        step, run = np.argmax(path[:, 1] < 0, axis=0), np.arange(len(x))
        above, below = path[step - 1, :, run], path[step, :, run]
        return above[:, 0] + (below[:, 0] - above[:, 0]) * above[:, 1] / (above[:, 1] - below[:, 1])

    laws = [ot.Normal(150, 10), ot.Uniform(0.4, 1.1), around(0.004, 0.2), around(2, 0.1), ot.Normal(0, 4)]
    return problem([*laws, ot.Uniform(0, 0.3), ot.Uniform(7e3, 9e3), ot.Uniform(1, 50)], solver)


SOLVERS = {
    build.__name__: build
    for build in (
        *(groundwater, thermal_block, rod, truss, building_modes, epidemic),
        *(duffing, predator_prey, reactor, catchment, ladder_filter, projectile),
    )
}

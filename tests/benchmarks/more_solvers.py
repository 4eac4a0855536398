"""Sixteen more simulators that the learner is developed on. Each is vectorised over its runs."""

import numpy as np
import openturns as ot
from solvers import around, field_modes, load, problem, trajectory, uniforms


def crossing(path, level):
    """The step, with its fraction, at which each run first rises through the level."""
    step, run = np.argmax(path > level, axis=0), np.arange(path.shape[1])
    return step + (level - path[step - 1, run]) / (path[step, run] - path[step - 1, run])


def propped_beam():
    """Deflection of a beam with a random stiffness field, clamped at one end and on a spring at the other."""
    s = (np.arange(60) + 0.5) / 60
    modes = field_modes(s[:, None], 0.3, 10)

    def solver(x):
        compliance, (spread, point, spring) = np.exp(-0.4 * x[:, :10] @ modes) / 60, x[:, 10:].T
        free = spread[:, None] * (1 - s) ** 2 / 2 + point[:, None] * np.maximum(0.6 - s, 0)
        prop = (compliance * free) @ (1 - s) / (compliance @ (1 - s) ** 2 + 1 / spring)
        return (compliance * (free - prop[:, None] * (1 - s))) @ np.maximum(0.55 - s, 0)

    return problem([ot.Normal()] * 10 + [load(1, 0.15), around(0.5, 0.3), around(60, 0.4)], solver)


def storey_drift():
    """Largest drift of a four-storey frame, from its modes and a response spectrum."""
    drift = np.eye(4) - np.eye(4, k=-1)

    def solver(x):
        stiffness, roots, (ground, corner) = x[:, :4], np.sqrt(x[:, 4:8]), x[:, 8:].T
        scaled = drift / roots[:, None]
        squares, shapes = np.linalg.eigh(np.einsum("nb,nbi,nbj->nij", stiffness, scaled, scaled))
        spectrum = ground[:, None] * np.minimum(1, corner[:, None] * np.sqrt(squares) / (2 * np.pi)) / squares
        modal = scaled @ shapes * (np.einsum("ni,nik->nk", roots, shapes) * spectrum)[:, None]
        return np.linalg.norm(modal, axis=2).max(axis=1)

    laws = [around(k, 0.12) for k in (1000, 900, 700, 420)] + [around(1, 0.08)] * 4
    return problem([*laws, around(3, 0.25), ot.Uniform(0.3, 0.6)], solver)


def exchanger():
    """Outlet temperature of a counterflow exchanger whose oil thickens as it cools."""

    def solver(x):
        oil, water, hot, cold, area, fouling, bore, viscosity = x.T
        outlet, rates = hot, np.array([2100 * oil, 4180 * water])
        for _ in range(20):
            reynolds = oil / (bore * viscosity * np.exp(-0.03 * ((hot + outlet) / 2 - 350)))
            film = 0.13 / bore * (40**3 + (0.15 * reynolds**0.8) ** 3) ** (1 / 3)
            units = area / (1 / film + fouling + 1 / (5000 * water**0.8)) / rates[0]
            decay = np.exp(-units * (1 - rates[0] / rates[1]))
            outlet = hot - (hot - cold) * (1 - decay) / (1 - decay * rates[0] / rates[1])
        return outlet

    laws = uniforms((0.3, 1.2), (0.8, 2), (360, 400), (280, 300), (2, 6))
    return problem([*laws, around(3e-4, 0.5), ot.Normal(0.02, 0.001), around(0.02, 0.25)], solver)


def fermenter():
    """Product of a fed batch with inhibition by its substrate."""

    def solver(x):
        growth, affinity, inhibition, gain, feed, strength, seed, death, making = x.T

        def rate(t, y):
            speed = growth * y[1] / (affinity + y[1] + y[1] ** 2 / inhibition)
            thinning = feed / (1 + feed * t)
            return [
                (speed - death - thinning) * y[0],
                thinning * (strength - y[1]) - speed * y[0] / gain,
                (making * speed + 0.01) * y[0] - thinning * y[2],
            ]

        return trajectory(rate, [seed, 10.0, 0.0], 22, 400)[-1, 2]

    laws = [around(0.3, 0.12), around(2, 0.2), around(40, 0.3), ot.Uniform(0.4, 0.6), ot.Uniform(0.01, 0.04)]
    return problem([*laws, ot.Normal(50, 4), around(0.15, 0.3), around(0.01, 0.4), ot.Normal(0.3, 0.03)], solver)


def neuron():
    """Time to the second spike of a FitzHugh-Nagumo cell."""

    def solver(x):
        current, a, b, slowness, start = x.T
        path = trajectory(
            lambda t, y: [y[0] - y[0] ** 3 / 3 - y[1] + current, slowness * (y[0] + a - b * y[1])],
            [start, -0.6],
            90,
            600,
        )[:, 0]
        rested = np.maximum.accumulate(np.maximum.accumulate(path > 1) & (path < -1))
        return crossing(np.where(rested, path, -2), 0.0)

    return problem(uniforms((0.55, 1), (0.6, 0.75), (0.65, 0.85), (0.06, 0.11), (-1.4, -0.8)), solver)


def wire_delay():
    """Time for the end of a line of eight resistors and capacitors to reach half its voltage."""
    drop = np.eye(8) - np.eye(8, k=-1)

    def solver(x):
        roots = np.sqrt(x[:, 8:])
        scaled = drop / roots[:, None]
        rates, shapes = np.linalg.eigh(np.einsum("nb,nbi,nbj->nij", 1 / x[:, :8], scaled, scaled))
        shares, t = shapes[:, -1] / roots[:, -1:] * np.einsum("ni,nik->nk", roots, shapes), 0.9 / rates[:, :1]
        for _ in range(8):
            terms = shares * np.exp(-rates * t)
            t = t + ((terms.sum(axis=1) - 0.5) / (terms * rates).sum(axis=1))[:, None]
        return t[:, 0]

    return problem([around(1, 0.35)] * 8 + uniforms(*[(0.5, 1.5)] * 8), solver)


def amplifier():
    """Gain of a transistor stage, at the operating point that bisection finds."""

    def solver(x):
        upper, lower, collector, emitter, beta, kelvin, supply, source, output = x.T
        thermal, base = 8.617e-5 * kelvin, upper * lower / (upper + lower)
        leak, low, high = 1e-14 * np.exp(0.13 * (kelvin - 300)), 0 * beta + 1e-9, 0 * beta + 0.1
        for _ in range(50):
            current = (low + high) / 2
            needed = thermal * np.log(current / leak) + current * (base / beta + emitter)
            is_over = needed > supply * lower / (upper + lower)
            low, high = np.where(is_over, low, current), np.where(is_over, current, high)
        inner = thermal / current + 0.05 * emitter
        entry = 1 / (1 / base + 1 / (beta * inner))
        return entry / (entry + source) / (1 / collector + 1 / output + current / 80) / inner

    laws = [ot.Normal(r, 0.05 * r) for r in (68e3, 8.2e3, 4.7e3, 560)] + [around(150, 0.35)]
    return problem(laws + uniforms((250, 360), (10, 14), (200, 2000), (5e3, 5e4)), solver)


def burgers():
    """Velocity at a point of a viscous wave with a random start."""
    s = 2 * np.pi * np.arange(48) / 48
    waves = np.array([f(k * s) / k**1.5 for k in (1, 2, 3, 4) for f in (np.sin, np.cos)])

    def solver(x):
        def rate(t, y):
            ahead, behind = np.roll(y, -1, axis=0), np.roll(y, 1, axis=0)
            return (behind**2 - ahead**2) / (4 * s[1]) + x[:, 8] * (ahead - 2 * y + behind) / s[1] ** 2

        return trajectory(rate, list((np.sin(s) + 0.3 + 0.15 * x[:, :8] @ waves).T), 1.2, 60)[-1, 23]

    return problem([ot.Normal()] * 8 + [ot.Uniform(0.15, 0.35)], solver)


def rocket():
    """Apogee of a sounding rocket whose drag peaks at the speed of sound."""

    def solver(x):
        impulse, burn, dry, fuel, drag, peak, density, tilt = x.T

        def rate(t, y):
            burning = 1 / (1 + np.exp(3 * (t - burn)))
            bump = 1 + peak * np.exp(-(((y[1] / 330 - 1.1) / 0.3) ** 2))
            force = impulse * fuel / burn * burning * np.cos(tilt)
            force -= drag * bump * density * np.exp(-y[0] / 8000) * y[1] * np.abs(y[1])
            return [y[1], force / y[2] - 9.81, -fuel / burn * burning]

        return trajectory(rate, [0.0, 0.0, dry + fuel], 60, 400)[:, 0].max(axis=0)

    laws = [ot.Normal(2000, 80), ot.Uniform(3, 9), around(25, 0.1), ot.Uniform(5, 11), around(0.004, 0.15)]
    return problem([*laws, ot.Uniform(0.4, 1), ot.Normal(1.2, 0.04), ot.Normal(0, 0.08)], solver)


def schedule():
    """Length of a project of twelve tasks, some of which share the weather."""
    needs = [[], [], [0], [0], [1], [2], [3, 4], [4], [5, 6], [7], [8], [9, 10]]

    def solver(x):
        ends = []
        for task, before in enumerate(needs):
            start = np.max([ends[each] for each in before], axis=0) if before else 0
            ends.append(start + x[:, task] * x[:, 12] ** (task % 2))
        return ends[-1]

    laws = [ot.Triangular(0.7 * m, m, 1.7 * m) for m in (5, 6, 7, 6, 6, 5, 6, 11, 4, 6, 5, 3)]
    return problem([*laws, around(1, 0.12)], solver)


def climate():
    """Warming after a century in two layers, with ice that reflects less as it melts."""

    def solver(x):
        forcing, feedback, upper, deep, mixing, ice, melting, aerosol, pace = x.T

        def rate(t, y):
            push = forcing * 1.5 * (1 - np.exp(-pace * t)) - aerosol * np.exp(-t / 60)
            push += ice * (1 + np.tanh(y[0] - melting))
            return [(push - feedback * y[0] - mixing * (y[0] - y[1])) / upper, mixing * (y[0] - y[1]) / deep]

        return trajectory(rate, [0 * ice, 0.0], 100, 200)[-1, 0]

    laws = [ot.Normal(3.7, 0.35), around(1.2, 0.3), around(8, 0.2), around(100, 0.4), around(0.7, 0.25)]
    return problem(laws + uniforms((0.1, 0.6), (2, 4), (0.3, 1.8), (0.008, 0.025)), solver)


def laminate():
    """Load at which the first ply of a composite plate fails, by the criterion of Tsai and Hill."""

    def solver(x):
        along, across, shear, fibre, matrix, sliding, ratio = x[:, :7].T
        c, s, zero = np.cos(x[:, 7:]), np.sin(x[:, 7:]), 0 * along
        turn = np.array([[c * c, s * s, c * s], [s * s, c * c, -c * s], [-2 * c * s, 2 * c * s, c * c - s * s]])
        ply = np.array([[along, 0.3 * across, zero], [0.3 * across, across, zero], [zero, zero, shear]])
        plate = np.einsum("ainp,abn,bjnp->nij", turn, ply, turn)
        strain = np.linalg.solve(plate, np.array([1 + zero, ratio, 0.2 + zero]).T[..., None])[..., 0]
        one, two, both = np.einsum("abn,bjnp,nj->apn", ply, turn, strain)
        return ((one * (one - two) / fibre**2 + (two / matrix) ** 2 + (both / sliding) ** 2) ** -0.5).min(axis=0)

    laws = [around(m, v) for m, v in [(140, 0.06), (10, 0.08), (5, 0.1), (1.5, 0.1), (0.05, 0.1), (0.07, 0.1)]]
    return problem([*laws, ot.Uniform(0.2, 0.8)] + [ot.Normal(a * np.pi / 4, 0.05) for a in (0, 1, -1, 2)], solver)


def tuned_damper():
    """RMS motion, over a band of frequencies, of a mass that carries an absorber."""
    w = np.linspace(0.5, 1.5, 300)[:, None]

    def solver(x):
        mass, spring, damping, small, soft, dashpot = x.T
        link = soft + 1j * w * dashpot
        carried = -small * w**2 * link / (link - small * w**2)
        return np.sqrt(np.mean(np.abs(spring + 1j * w * damping - mass * w**2 + carried) ** -2, axis=0))

    laws = [around(1, 0.08), around(1, 0.1), around(0.03, 0.3), ot.Uniform(0.04, 0.06), around(0.045, 0.1)]
    return problem([*laws, around(0.012, 0.3)], solver)


def pile():
    """Settlement of a pile in five soil layers that yield."""

    def solver(x):
        capacities, (tip, quake, stiffness, force) = x[:, :5].T, x[:, 5:].T
        low, high = 0 * tip, 0 * tip + 1
        for _ in range(45):
            toe = (low + high) / 2
            sinking, carried = toe, tip * toe / (toe + 0.03) + 500 * toe
            for capacity in capacities:
                carried = carried + capacity * np.tanh(sinking / quake)
                sinking = sinking + carried / stiffness
            low, high = np.where(carried > force, low, toe), np.where(carried > force, toe, high)
        return sinking

    laws = [around(m, 0.25) for m in (500, 400, 300, 250, 150, 1500)]
    return problem([*laws, ot.Uniform(0.003, 0.008), around(1.2e6, 0.1), load(1100, 0.15)], solver)


def cooled_chip():
    """Hottest point of a strip with three sources that a stream cools."""
    s = (np.arange(40) + 0.5) / 40
    second = (np.eye(40, k=1) + np.eye(40, k=-1) - 2 * np.eye(40) + np.diag(s > 0.98)) * 40**2
    upwind = (np.eye(40) - np.eye(40, k=-1)) * 40

    def solver(x):
        conduction, speed, loss = x[:, :3].T[..., None, None]
        heat = np.einsum("nk,nks->ns", x[:, 3:6], np.exp(-(((s - x[:, 6:, None]) / 0.06) ** 2)))
        matrix = speed * upwind - conduction * second + loss * speed**0.8 * np.eye(40)
        return np.linalg.solve(matrix, heat[..., None])[..., 0].max(axis=1)

    laws = [ot.LogUniform(-4.5, -3), ot.Uniform(0.1, 0.6), around(6, 0.2)] + [around(m, 0.2) for m in (10, 9, 7)]
    return problem(laws + uniforms((0.15, 0.3), (0.4, 0.6), (0.7, 0.85)), solver)


def seepage():
    """Flow through a square of rock whose permeability is a rough field of 25 modes."""
    cells = np.arange(64).reshape(8, 8)
    modes = field_modes(np.array([(a, 1.1 * b) for a in range(8) for b in range(8)]) / 8, 0.35, 25)
    faces = np.hstack([[cells[:-1].ravel(), cells[1:].ravel()], [cells[:, :-1].ravel(), cells[:, 1:].ravel()]])
    drop = np.eye(64)[faces[0]] - np.eye(64)[faces[1]]

    def solver(x):
        k = np.exp(0.8 * x @ modes)
        inlet, outlet = (2 * k * np.isin(cells.ravel(), side) for side in (cells[0], cells[-1]))
        matrix = drop.T * (2 / (1 / k[:, faces[0]] + 1 / k[:, faces[1]]))[:, None] @ drop
        head = np.linalg.solve(matrix + (inlet + outlet)[..., None] * np.eye(64), inlet[..., None])
        return np.sum(outlet * head[..., 0], axis=1)

    return problem([ot.Normal()] * 25, solver)


MORE_SOLVERS = {
    build.__name__: build
    for build in (
        *(propped_beam, storey_drift, exchanger, fermenter, neuron, wire_delay, amplifier, burgers),
        *(rocket, schedule, climate, laminate, tuned_damper, pile, cooled_chip, seepage),
    )
}

"""The average of warped processes over what the runs cannot decide, with what it says of its own error."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas

from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.data import Data, sloped_runs
from otttn.inference.discord import check_by_values, check_gains, gains
from otttn.inference.evidence import Evidence
from otttn.inference.hierarchy import Parameters
from otttn.inference.placing import Placed
from otttn.inference.powers import Inputs, Link
from otttn.inference.sampling import chain
from otttn.inference.warped import Member, Warped, prior_for
from otttn.kernels.radial import OPERATIONS
from otttn.kernels.threads import in_parallel, in_turns
from otttn.linear.precision import TINY


@dataclass(frozen=True, eq=False)
class _Draw:
    """A member's mean, with its outputs' means and variances: at the runs when left out, then at the probes.

    `surprises` are the left-out residuals in deviations, and `gains` tell whether slopes and values agree.
    """

    parameters: Parameters
    latent: Callable[[np.ndarray], np.ndarray]
    link: Link
    means: np.ndarray
    variances: np.ndarray
    surprises: np.ndarray
    noise: np.ndarray
    gains: np.ndarray | None

    @staticmethod
    def of(model: Warped, normals: np.ndarray, table: np.ndarray) -> _Draw:
        member, readings, count = Member(model, normals), model.readings, len(model.data)
        given, parameters = member.given, member.runs.parameters
        misses, alone = given.left_out_by_run(readings)
        means, variances, noises = [member.latent[readings.values] - misses], [alone], []
        for part in np.array_split(table, 1 + len(table) * len(readings) // tuning.LARGEST_MATRIX**2):
            cross = member.runs.covariances(probes := Placed(part, parameters))
            explained = np.sum(blas.dtrmm(1.0, given.whitening, cross.T, lower=1) ** 2, axis=0)
            means.append(probes.mean[:, None] + cross @ given.dual)
            variances.append(np.maximum(probes.variances - explained, 0) + probes.noises)
            noises.append(probes.noises)
        latent = np.concatenate(variances)[:, None] + TINY
        deviations = np.multiply.outer([-1, 0, 1], np.sqrt(given.amplitude * latent))
        low, middle, high = model.link.outputs(np.concatenate(means) + deviations, parameters["link"])
        spreads, surprises = ((high - low) / 2) ** 2, misses / np.sqrt(np.outer(alone, given.amplitude))
        noise = np.concatenate(noises) @ (spreads / latent)[count:] / len(table)
        agreement = None if model.data.slopes is None else gains(given, member.latent, readings)
        mean = member.runs.expansion(given.dual)
        return _Draw(parameters, mean, model.link, middle, spreads, surprises, noise, agreement)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return self.link.outputs(self.latent(table), self.parameters["link"])


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The last axis of every table is the output."""

    inputs: Inputs
    draws: Sequence[_Draw]
    data: Data
    probes: Data

    @cached_property
    def weights(self) -> np.ndarray:
        """Past the runs a draw can run wild, so one far from the others counts for less."""
        means = np.array([draw.means[len(self.data) :] for draw in self.draws])
        distances = self.probes.mean((means - np.median(means, axis=0)) ** 2)
        weights = np.minimum(np.median(distances, axis=0) / (distances + TINY), 1) ** 2 + TINY
        return weights / weights.sum(axis=0)

    def _mean(self, tables: Iterable[np.ndarray]) -> Any:
        """Of one table for each draw."""
        return sum(weights * table for weights, table in zip(self.weights, tables))

    @property
    def order(self) -> list[int]:
        """The inputs, from the one along which the outputs vary most."""
        sizes = self.weights.mean(axis=1) @ [draw.parameters["trend"][0] for draw in self.draws]
        return np.argsort(-sizes[: self.data.x.shape[1]]).tolist()

    @property
    def cost(self) -> int:
        """The arithmetic of one draw at one point. A run's slopes take two more centres."""
        return (len(self.data) + 2 * sloped_runs(self.data.slopes)) * (self.data.x.shape[1] + OPERATIONS)

    def _in_parts(self, jobs: Sequence[tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]]) -> np.ndarray:
        """Each function of a table from `Inputs` at its own points, one after another."""
        parts = [(own, part) for own, x in jobs for part in np.array_split(x, 1 + x.size // tuning.SMALL_MATRIX**2)]
        return np.concatenate(in_parallel(lambda job: job[0](self.inputs(job[1])), parts, len(parts)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._in_parts([(lambda table: self._mean(draw(table) for draw in self.draws), x)])

    def drawn(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        picks = np.searchsorted(np.cumsum(self.weights.mean(axis=1))[:-1], levels)
        values = np.empty((len(x), self.data.y.shape[1]))
        jobs = [(self.draws[pick], x[picks == pick]) for pick in np.unique(picks).tolist()]
        values[np.argsort(picks, kind="stable")] = self._in_parts(jobs)
        return values

    @cached_property
    def _reliances(self) -> np.ndarray:
        """The median square, over the runs, of the first output's slope in each guide's prediction."""
        x, slopes = self.data.x, np.empty((self.inputs.guides, len(self.data)))
        for row, guide, unit in zip(slopes, self.data.guides, np.eye(len(slopes))):
            shift = tuning.INVISIBLE * np.std(guide(x)) + TINY
            after, before = (self.inputs(x, side * shift * unit) for side in (1, -1))
            row[:] = self._mean(draw(after) - draw(before) for draw in self.draws)[:, 0] / (2 * shift)
        return np.median(slopes**2, axis=1)

    @cached_property
    def _spreads(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, and the variances within and between draws: at the runs when left out, then at the probes."""
        centre = self._mean(draw.means for draw in self.draws)
        within = self._mean(draw.variances for draw in self.draws)
        return centre, within, self._mean((draw.means - centre) ** 2 for draw in self.draws)

    @property
    def moments(self) -> np.ndarray:
        centre, within, between = self._spreads
        return np.array([centre, within + between])

    @cached_property
    def _own_evidence(self) -> list[Evidence]:
        """A run that had much say in the parameters surprises the draws unequally, and its residual is too small."""
        count, draws, (centre, within, between) = len(self.data), self.draws, self._spreads
        influences = np.minimum(np.var([draw.surprises for draw in draws], axis=0, ddof=1), 2)
        noise, apart = self._mean(draw.noise for draw in draws), between[count:]
        left_out = (self.data.y - centre[:count]) * (1 + influences) * np.sqrt(self.data.weights)[:, None]
        variances = np.maximum(within[count:] - noise, 0) + apart
        # What lies far past the runs no candidate can know, so it counts in the estimate but not in the score.
        near = np.minimum(variances, np.mean(left_out**2, axis=0) * tuning.FAR_BEHIND**2)
        rivalries = np.sqrt(self.probes.mean(np.maximum(apart, variances - near)))
        return [
            Evidence(left_out[:, k], near[:, k], noise[k], tuned=influences[:, k].sum(), rivalry=rivalries[k])
            for k in range(len(noise))
        ]

    @property
    def evidence(self) -> list[Evidence]:
        return [replace(own, reliances=self._reliances) for own in self._own_evidence]

    @property
    def squared_error(self) -> float:
        """In the geometric mean over the outputs."""
        squares = [np.mean(own.left_out**2) + self.probes.mean(own.variances) + own.noise for own in self._own_evidence]
        return float(np.exp(np.log(np.add(squares, TINY) / 2).mean()))


def _spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    return [items[round(place)] for place in np.linspace(len(items) - 1, 0, count)]


def _with_ends(data: Data, probes: Data) -> tuple[np.ndarray, np.ndarray]:
    """The runs, and where the guides put the output's ends. A few runs can miss its range, and a change of its sign."""
    if not data.guides:
        return data.x, data.y
    x = probes.x[probes.weights >= np.median(probes.weights)]
    line = data.line_in_guides(x)
    ends = [np.argmin(line), np.argmax(line)]
    return np.vstack([data.x, x[ends]]), np.vstack([data.y, line[ends, None]])


def _continued(
    density: Warped, paths: Sequence[list[np.ndarray]], steps: int, rng: np.random.Generator
) -> list[list[np.ndarray]]:
    """On few runs, threads would only wait for the interpreter."""
    count = density.data.size
    slack = tuning.CHAIN_SLACK * count * density.voices
    is_heavy = 2 * count * density.prior.size > tuning.SMALL_MATRIX**2
    chains = [chain(density, path[-1], slack, own) for path, own in zip(paths, rng.spawn(len(paths)))]
    return in_turns(chains, steps, len(chains) if is_heavy else 1)


def fit_ensemble(
    measures: Sequence[Measure], data: Data, probes: Data, effort: float, rng: np.random.Generator
) -> Ensemble:
    """A few chains start on a part of the runs, which is doubled until it holds the first few hundred.

    Few runs are cheap, and leave a chain free to roam. Each process is then given all the runs, and each
    chain keeps as many draws as its own evidence earns it.
    """
    data = data.thinned(max(tuning.LARGEST_MATRIX - len(data), tuning.SMALL_MATRIX))
    x, y = _with_ends(data, probes)
    inputs, link = Inputs(measures, data.guides, x), Link(y)
    most = data.first(2 * tuning.SMALL_MATRIX).size
    prior, table = prior_for(inputs, link, most, data.slopes is not None), inputs(probes.x)
    counts = [most >> halvings for halvings in (2, 1) if most >> halvings > tuning.MINOR * tuning.SMALL_MATRIX] + [most]
    steps = round(tuning.CHAIN_STEPS * (effort / len(counts)) ** 0.5)
    paths = [[start] for start in rng.standard_normal((2 + (effort > 0.5), prior.size)) / 2]
    for count in counts:
        density = Warped(inputs, link, prior, data.first(count), rng)
        paths = _continued(density, paths, steps, rng)
    size = max(tuning.TRIES, round(tuning.DRAWS * (effort * min(tuning.SMALL_MATRIX / 2 / len(data), 1)) ** 0.5))
    model, settled = Warped(inputs, link, prior, data, rng), round(tuning.MINOR * steps)
    chains = [[_Draw.of(model, place, table) for place in _spaced(path[settled:], size)] for path in paths]
    if data.slopes is not None:
        check_gains(np.median([draw.gains for own in chains for draw in own if draw.gains is not None], axis=0))
    alone = [Ensemble(inputs, own, data, probes) for own in chains]
    squares = np.array([own.squared_error for own in alone])
    shares = (squares.min() / squares) ** 2
    kept = np.minimum(np.ceil(2 * size * shares / shares.sum() - tuning.MINOR), size).astype(int)
    return Ensemble(inputs, [draw for own in zip(chains, kept) for draw in _spaced(*own)], data, probes)


def best_ensemble(
    measures: Sequence[Measure], data: Data, probes: Data, effort: float, rng: np.random.Generator
) -> Ensemble:
    """With or without the slopes: an adjoint that is wrong in a smooth way passes for exact, and may do harm."""
    plain = fit_ensemble(measures, replace(data, slopes=None), probes, effort, rng)
    if data.slopes is None:
        return plain
    check_by_values(data, plain, plain.squared_error**0.5)
    # The more slopes it cannot see, the more of the work falls to networks, which can.
    effort *= min(tuning.LARGEST_MATRIX / data.size, 1) ** 0.5
    return min(fit_ensemble(measures, data, probes, effort, rng), plain, key=lambda own: own.squared_error)

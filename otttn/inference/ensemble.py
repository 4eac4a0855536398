"""The average of warped processes over what the runs cannot decide, with what it says of its own error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.linalg import blas

from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.evidence import Evidence
from otttn.inference.powers import Inputs, Link
from otttn.inference.process import tuning_part
from otttn.inference.sampling import chain
from otttn.inference.warped import Member, Warped, prior_for
from otttn.kernels.radial import OPERATIONS
from otttn.linear.precision import TINY

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class _Draw:
    """A member, with its outputs' means and variances: at the runs when left out, then at the probes.

    `surprises` are the left-out residuals in deviations.
    """

    member: Member
    means: np.ndarray
    variances: np.ndarray
    surprises: np.ndarray
    noise: float

    @staticmethod
    def of(member: Member, table: np.ndarray) -> _Draw:
        probes, given, count = member.runs.like(table), member.given, len(member.latent)
        cross, alone = probes.covariances(member.runs), given.left_out_variances
        explained = np.sum(blas.dtrmm(1.0, given.whitening, cross.T, lower=1) ** 2, axis=0)
        means = np.append(member.latent - given.left_out, probes.mean + cross @ given.dual)
        variances = np.append(alone, np.maximum(probes.variances - explained, 0) + probes.noises) + TINY
        low, middle, high = member.outputs(means + np.outer([-1, 0, 1], np.sqrt(given.amplitude * variances)))
        spreads = ((high - low) / 2) ** 2
        noise = float(np.mean((spreads / variances)[count:] * probes.noises))
        return _Draw(member, middle, spreads, given.dual * np.sqrt(alone / given.amplitude), noise)


@dataclass(frozen=True, eq=False)
class Ensemble:
    inputs: Inputs
    draws: Sequence[_Draw]
    data: Data
    probes: Data

    @cached_property
    def weights(self) -> np.ndarray:
        """Past the runs a draw can run wild, so one far from the others counts for less."""
        means = np.array([draw.means[len(self.data) :] for draw in self.draws])
        distances = self.probes.mean(((means - np.median(means, axis=0)) ** 2).T)
        weights = np.minimum(np.median(distances) / (distances + TINY), 1) ** 2 + TINY
        return weights / weights.sum()

    @property
    def order(self) -> list[int]:
        """The inputs, from the one along which the output varies most."""
        return np.argsort(-self.weights @ [draw.member.runs.parameters["trend"][0] for draw in self.draws]).tolist()

    @property
    def cost(self) -> int:
        """The arithmetic of one value."""
        return len(self.draws) * len(self.data) * (self.data.x.shape[1] + OPERATIONS)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        tables = np.array_split(self.inputs(x), 1 + x.size // (tuning.FEW * tuning.LARGEST_MATRIX))
        return np.concatenate([self.weights @ [draw.member(table) for draw in self.draws] for table in tables])

    @property
    def evidence(self) -> Evidence:
        """A run that had much say in the parameters surprises the draws unequally, and its residual is too small."""
        count, weights, draws = len(self.data), self.weights, self.draws
        means = np.array([draw.means for draw in draws])
        influences = np.minimum(np.var([draw.surprises for draw in draws], axis=0, ddof=1), 2)
        centre, noise = weights @ means, float(weights @ [draw.noise for draw in draws])
        left_out = (self.data.y[:, 0] - centre[:count]) * (1 + influences) * np.sqrt(self.data.weights)
        apart = weights @ (means - centre)[:, count:] ** 2
        variances = np.maximum(weights @ [draw.variances[count:] for draw in draws] - noise, 0) + apart
        # What lies far past the runs no candidate can know, so it counts in the estimate but not in the score.
        near = np.minimum(variances, np.mean(left_out**2) * tuning.FAR_BEHIND**2)
        rivalry = float(np.sqrt(self.probes.mean(np.maximum(apart, variances - near))))
        return Evidence(left_out, near, noise, tuned=float(influences.sum()), rivalry=rivalry)


def _spaced(items: Sequence[Item], count: int) -> list[Item]:
    return [items[round(place)] for place in np.linspace(len(items) - 1, 0, count)]


def fit_ensemble(
    measures: Sequence[Measure], data: Data, probes: Data, effort: float, rng: np.random.Generator
) -> Ensemble:
    """A few chains start on a part of the runs, which is doubled until it holds the first few hundred.

    Few runs are cheap, and leave a chain free to roam. Each process is then given all the runs, and each
    chain keeps as many draws as its own evidence earns it.
    """
    inputs, link, most = Inputs(measures), Link(data.y[:, 0], rng), len(tuning_part(data))
    prior, table = prior_for(inputs.plain, link, most), inputs(probes.x)
    counts = [most >> halvings for halvings in (2, 1) if most >> halvings > tuning.MINOR * tuning.SMALL_MATRIX] + [most]
    steps = round(tuning.CHAIN_STEPS * (effort / len(counts)) ** 0.5)
    paths = [[start] for start in rng.standard_normal((2 + (effort > 0.5), prior.size)) / 2]
    for count in counts:
        density = Warped(inputs, link, prior, data.rows(slice(count)))
        paths = [chain(density, path[-1], steps, tuning.CHAIN_SLACK * count, rng) for path in paths]
    size = max(tuning.TRIES, round(tuning.DRAWS * (effort * min(tuning.SMALL_MATRIX / 2 / len(data), 1)) ** 0.5))
    model, settled = Warped(inputs, link, prior, data), round(tuning.MINOR * steps)
    chains = [[_Draw.of(Member(model, place), table) for place in _spaced(path[settled:], size)] for path in paths]
    alone = [Ensemble(inputs, own, data, probes).evidence for own in chains]
    squares = np.array([np.mean(own.left_out**2) + probes.mean(own.variances) + own.noise + TINY for own in alone])
    shares = (squares.min() / squares) ** 2
    kept = np.minimum(np.ceil(tuning.MARGIN * size * shares / shares.sum() - tuning.MINOR), size).astype(int)
    return Ensemble(inputs, [draw for own in zip(chains, kept) for draw in _spaced(*own)], data, probes)

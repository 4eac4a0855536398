"""The error in what a design cannot see. Its size is extrapolated from the degrees and interactions that it can."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.sources import Features
from otttn.inference.visibility import Directions, directions_of
from otttn.linear.precision import ROUNDING, TINY
from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Term:
    """Functions of one or two inputs, each of which has a random weight of variance one.

    They are columns of coefficients on the products of basis functions in `degrees`.
    """

    inputs: tuple[int, ...]
    degrees: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True, eq=False)
class Unseen(Features):
    bases: dict[int, Basis]
    terms: Sequence[Term]

    def features(self, x: np.ndarray) -> np.ndarray:
        tables = {index: basis.values(x[:, index]) for index, basis in self.bases.items()}
        return np.hstack(
            [
                np.prod([tables[i][:, own] for i, own in zip(term.inputs, term.degrees.T)], axis=0) @ term.coefficients
                for term in self.terms
            ]
        )

    def weights(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each term's size is only a guess, so each draw gives it another."""
        sizes = np.sqrt(rng.exponential(size=(len(self.terms), count)))
        sizes = np.repeat(sizes, [term.coefficients.shape[1] for term in self.terms], axis=0)
        return sizes * rng.standard_normal(sizes.shape)

    def by_input(self, dimension: int) -> np.ndarray:
        """The variance that each input is to blame for. That of a pair goes to the one that is less seen alone."""
        alone, shares = np.full(dimension, TINY), np.zeros(dimension)
        for term in sorted(self.terms, key=lambda term: len(term.inputs)):
            inputs, variance = list(term.inputs), np.sum(term.coefficients**2)
            alone[inputs] += variance * (len(inputs) == 1)
            shares[inputs] += variance * alone[inputs] / alone[inputs].sum()
        return shares


def _spectra(
    function: TensorFunction, law: InputLaw, bases: Sequence[Basis], used: Sequence[int], rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The function's variance by input and degree, along random lines; and the part that is in interactions."""
    energies, joint = np.zeros((law.dimension, max(basis.size for basis in bases))), 0.0
    lines = law.stratified(2 * tuning.FEW, rng)
    for index in used:
        nodes, weights = law.marginals[index].rule()
        nodes, weights = nodes[weights > ROUNDING], weights[weights > ROUNDING]
        firsts = np.arange(0, len(nodes), 1 + len(nodes) // tuning.SMALL_MATRIX)
        nodes, roots = nodes[firsts], np.sqrt(weights[firsts])[:, None]
        points = np.tile(lines, (len(nodes), 1))
        points[:, index] = np.repeat(nodes, len(lines))
        values = function(points).reshape(len(nodes), -1)
        series = np.linalg.lstsq(bases[index].values(nodes) * roots, values * roots, rcond=None)[0][1:]
        energies[index, 1 : len(series) + 1] = np.mean(series**2, axis=1)
        joint += series.var(axis=1).sum() / 2
    return energies, joint


def _doubts(expected: np.ndarray, visibility: np.ndarray, resolution: float) -> np.ndarray:
    """What is left of a prior variance, after runs that resolve a fully visible term to that variance."""
    return expected * resolution / (resolution + visibility * expected)


def _extrapolated(energies: np.ndarray, visibility: np.ndarray, typical: np.ndarray, resolution: float) -> np.ndarray:
    """The variance to expect of each input's degrees, if they fall as its last two did, or as the other inputs' do."""
    expected, sizes = np.zeros_like(energies), energies.copy()
    for k in range(1, energies.shape[1]):
        guesses = [typical * (k == 1)]
        for last in range(max(k - 2, 1), k):
            share = sizes[:, last] / (sizes[:, :k].sum(axis=1) + TINY)
            rate = np.minimum(share ** (1 / (last - 1)), tuning.DECAY) if last > 1 else tuning.CURVATURE
            guesses.append(sizes[:, last] * rate ** (k - last))
        guess = np.max(guesses, axis=0)
        expected[:, k] = guess + tuning.POOLING * typical * guess.sum() / (typical.sum() + TINY) * (k > 1)
        sizes[:, k] += _doubts(expected[:, k], visibility[:, k], resolution)
    return expected


def _typical_effects(law: InputLaw, bases: Sequence[Basis], variance: float) -> np.ndarray:
    """An equal share of the variance, but less for an input that nearly always takes one value."""
    shares = np.zeros(law.dimension)
    for index, (measure, basis) in enumerate(zip(law.marginals, bases)):
        nodes, weights = measure.rule()
        if basis.size > 1:
            shares[index] = min(1, 1 / (tuning.INVISIBLE * weights @ (basis.values(nodes)[:, 1] ** 2) ** 2))
    return shares * variance / max(shares.sum(), 1)


def unseen_by(
    data: Data,
    law: InputLaw,
    function: TensorFunction,
    error: float,
    rng: np.random.Generator,
) -> Unseen | None:
    """For one output, whose fit has that error at points like the runs. None if they see all that random ones do."""
    sizes = function.tensor.sizes
    used = [index for index, group in enumerate(function.groups) if max(sizes[mode] for mode in group) > 1]
    paired = sorted(list(dict.fromkeys([*used, *range(law.dimension)]))[: tuning.MOST_INPUTS_SEARCHED])
    bases, found = directions_of(data.rows(slice(tuning.MOST_REFINED_RUNS)), law, paired)
    if min(each.visibility.min() for each in found) > tuning.INVISIBLE:
        return None
    energies, joint = _spectra(function, law, bases, used, rng)
    variance, resolution = max(energies.sum() - joint, 1.0), max(error, ROUNDING) ** 2 / len(data)
    typical, visibility = _typical_effects(law, bases, variance), np.full_like(energies, 1 / TINY)
    for row, each in zip(visibility, found):
        row[: len(each.visibility)] = each.visibility
    expected = _extrapolated(energies, visibility, typical, resolution)
    effects = energies + _doubts(expected, visibility, resolution)
    # Interactions go with curvature: a function of a sum of inputs has about as much of one as of the other.
    totals = effects.sum(axis=1)
    curved = 2 * energies[:, 2:].sum() / (totals @ totals + TINY)
    coupling = np.clip(
        variance * max(curved, 2 * joint / (totals.sum() ** 2 - totals @ totals + TINY)), tuning.CURVATURE, 1
    )
    effects[:, 1:] += tuning.POOLING * np.outer(typical, effects[:, 1:].sum(axis=0) / (effects.sum() + TINY))

    def prior(each: Directions) -> np.ndarray:
        """What the fit itself holds in a direction that the runs do not see is unproven too."""
        if len(each.inputs) == 1:
            return tuning.UNSEEN_DEGREES**2 * (expected + energies)[each.inputs[0], : len(each.degrees)]
        (i, j), (a, b) = each.inputs, each.degrees.T
        return tuning.UNSEEN_INTERACTIONS**2 * coupling * effects[i, a] * effects[j, b] / variance

    doubts = [
        _doubts(prior(each), each.visibility, resolution) * (each.visibility < tuning.INVISIBLE) for each in found
    ]
    ranked = np.sort(np.concatenate(doubts))[::-1]
    ranked = ranked[ranked > max(resolution, tuning.FINEST**2)]
    if not len(ranked):
        return None
    # The largest directions stand for them all.
    least = ranked[: tuning.LARGEST_MATRIX][-1]
    boost = ranked.sum() / ranked[ranked >= least].sum()
    terms = [
        Term(each.inputs, each.degrees, (each.coefficients * np.sqrt(boost * own))[:, own >= least])
        for each, own in zip(found, doubts)
        if own.max() >= least
    ]
    return Unseen({index: bases[index] for term in terms for index in term.inputs}, terms)

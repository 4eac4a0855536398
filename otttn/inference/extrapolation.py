"""How much to expect in what a design cannot see, from the degrees and interactions that it can."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.unseen import Term, Unseen
from otttn.inference.visibility import Directions, directions_of
from otttn.linear.precision import FAINT, ROUNDING, TINY
from otttn.network.function import TensorFunction


def _spectra(
    function: TensorFunction, law: InputLaw, bases: Sequence[Basis], used: Sequence[int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each output's variance by input and degree, along random lines; and the part that is in interactions."""
    outputs, lines = function.tensor.outputs, law.stratified(2 * tuning.FEW, rng)
    energies, joint = np.zeros((outputs, law.dimension, max(basis.size for basis in bases))), np.zeros(outputs)
    for index in used:
        nodes, weights = law.marginals[index].rule()
        nodes, weights = nodes[weights > ROUNDING], weights[weights > ROUNDING]
        firsts = np.arange(0, len(nodes), 1 + len(nodes) // tuning.SMALL_MATRIX)
        nodes, roots = nodes[firsts], np.sqrt(weights[firsts])[:, None]
        points = np.tile(lines, (len(nodes), 1))
        points[:, index] = np.repeat(nodes, len(lines))
        values = function(points).reshape(len(nodes), -1)
        series = np.linalg.lstsq(bases[index].values(nodes) * roots, values * roots, rcond=None)[0][1:]
        series = series.reshape(len(series), len(lines), outputs)
        energies[:, index, 1 : len(series) + 1] = np.mean(series**2, axis=1).T
        joint += series.var(axis=1).sum(axis=0) / 2
    return energies, joint


def _doubts(expected: np.ndarray, visibility: np.ndarray, resolution: float) -> np.ndarray:
    """What is left of a prior variance, after runs that resolve a fully visible term to that variance."""
    return expected * resolution / (resolution + visibility * expected)


def _is_silent(effects: np.ndarray, typical: np.ndarray, resolution: float) -> np.ndarray:
    return effects < tuning.DOUBT * resolution + FAINT * typical


def _extrapolated(energies: np.ndarray, visibility: np.ndarray, typical: np.ndarray, resolution: float) -> np.ndarray:
    """The variance to expect of each input's degrees, if they fall as its last two did, or as the other inputs' do."""
    expected, sizes = np.zeros_like(energies), energies.copy()
    for k in range(1, energies.shape[1]):
        # On up to three levels, no effect at all may as well be a symmetric one.
        is_silent = _is_silent(sizes[:, :k].sum(axis=1), typical, resolution)
        guesses = [typical * is_silent * tuning.POOLING ** (k - 1) * (k <= tuning.LOW_DEGREE)]
        for last in range(max(k - 2, 1), k):
            share = sizes[:, last] / (sizes[:, :k].sum(axis=1) + TINY)
            rate = np.minimum(share ** (1 / (last - 1)), tuning.DECAY) if last > 1 else tuning.CURVATURE
            guesses.append(sizes[:, last] * rate ** (k - last))
        guess = np.max(guesses, axis=0)
        expected[:, k] = guess + tuning.POOLING * typical * guess.sum() / (typical.sum() + TINY) * (k > 1)
        sizes[:, k] += _doubts(expected[:, k], visibility[:, k], resolution)
    return expected


def _typical_shares(law: InputLaw, bases: Sequence[Basis]) -> np.ndarray:
    """An equal share of the variance, but less for an input that nearly always takes one value."""
    shares = np.zeros(law.dimension)
    for index, (measure, basis) in enumerate(zip(law.marginals, bases)):
        nodes, weights = measure.rule()
        if basis.size > 1:
            shares[index] = min(1, 1 / (tuning.INVISIBLE * weights @ (basis.values(nodes)[:, 1] ** 2) ** 2))
    return shares / max(shares.sum(), 1)


@dataclass(frozen=True, eq=False)
class _Expectations:
    """Prior variances by input and degree: of a term `alone`, and the factors of one that is shared by a pair."""

    alone: np.ndarray
    own: np.ndarray
    generic: np.ndarray
    is_silent: np.ndarray

    def of(self, directions: Directions) -> np.ndarray:
        if len(directions.inputs) == 1:
            return self.alone[directions.inputs[0], : len(directions.degrees)]
        (i, j), (a, b) = directions.inputs, directions.degrees.T
        # An input that shows no effect can act only together with another, and that may be any.
        factors = self.generic if self.is_silent[i] or self.is_silent[j] else self.own
        return factors[i, a] * factors[j, b]


def _expectations(
    energies: np.ndarray, joint: float, shares: np.ndarray, visibility: np.ndarray, resolution: float
) -> _Expectations:
    variance = max(energies.sum() - joint, 1.0)
    typical = shares * variance
    expected = _extrapolated(energies, visibility, typical, resolution)
    effects = energies + _doubts(expected, visibility, resolution)
    totals = effects.sum(axis=1)
    # Interactions go with curvature: a function of a sum of inputs has about as much of one as of the other.
    curved = energies[:, 2:].sum() / (totals @ totals + TINY)
    mixed = joint / (totals.sum() ** 2 - totals @ totals + TINY)
    coupling = np.clip(2 * variance * max(curved, mixed), tuning.CURVATURE, 1)
    # Pairs are looked at in low degrees only, the last of which stands for all those above it.
    effects[:, tuning.LOW_DEGREE :] = effects[:, tuning.LOW_DEGREE :].sum(axis=1, keepdims=True)
    generic = np.outer(typical, effects.sum(axis=0) / (totals.sum() + TINY))
    own = (effects + tuning.POOLING * generic) * tuning.UNSEEN_INTERACTIONS * np.sqrt(coupling / variance)
    # What the fit itself holds in a direction that the runs do not see is unproven too.
    alone = tuning.UNSEEN_DEGREES**2 * (expected + energies)
    return _Expectations(alone, own, generic / np.sqrt(variance), _is_silent(totals, typical, resolution))


def _largest_terms(found: Sequence[Directions], doubts: Sequence[np.ndarray], least: float) -> list[Term]:
    """Those over `least`. If there are very many, the largest stand for them all."""
    ranked = np.sort(np.concatenate(doubts))[::-1]
    ranked = ranked[ranked > least]
    if not len(ranked):
        return []
    least = ranked[: tuning.LARGEST_MATRIX][-1]
    boost = ranked.sum() / ranked[ranked >= least].sum()
    return [
        Term(each.inputs, each.degrees, (each.coefficients * np.sqrt(boost * own))[:, own >= least])
        for each, own in zip(found, doubts)
        if own.max() >= least
    ]


def unseen_by(
    data: Data, law: InputLaw, function: TensorFunction, errors: np.ndarray, rng: np.random.Generator
) -> list[Unseen | None]:
    """For each output, whose runs scatter about the fit by its error. None if they see all that random ones do."""
    sizes = function.tensor.sizes
    used = [index for index, group in enumerate(function.groups) if max(sizes[mode] for mode in group) > 1]
    paired = sorted(list(dict.fromkeys([*used, *range(law.dimension)]))[: tuning.MOST_INPUTS_SEARCHED])
    bases, found = directions_of(data.rows(slice(tuning.MOST_REFINED_RUNS)), law, paired)
    if min(each.visibility.min() for each in found) > tuning.INVISIBLE:
        return [None] * len(errors)
    spectra, joints = _spectra(function, law, bases, used, rng)
    shares, visibility = _typical_shares(law, bases), np.full_like(spectra[0], 1 / TINY)
    for row, each in zip(visibility, found):
        row[: len(each.visibility)] = each.visibility

    def unseen(energies: np.ndarray, joint: float, resolution: float) -> Unseen | None:
        prior = _expectations(energies, joint, shares, visibility, resolution)
        doubts = [
            _doubts(prior.of(own), own.visibility, resolution) * (own.visibility < tuning.INVISIBLE) for own in found
        ]
        terms = _largest_terms(found, doubts, max(resolution, tuning.FINEST**2))
        return Unseen({index: bases[index] for term in terms for index in term.inputs}, terms) if terms else None

    return list(map(unseen, spectra, joints, np.maximum(errors, ROUNDING) ** 2 / len(data)))

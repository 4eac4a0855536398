"""A Gaussian process that learns its coordinates.

A power of the output is the sum of a trend in each input, a few ridges and two radial parts, all in powers of
the inputs. A ridge is the smoothed largest or least of a few planes, and makes bends and kinks. The first radial
part also measures distance along oblique directions in the inputs and the ridges. Both may grow across the law.
"""

from __future__ import annotations

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import Data, rms
from otttn.inference.hierarchy import Hierarchy
from otttn.inference.placing import Placed
from otttn.inference.powers import Inputs, Link, bent
from otttn.inference.process import Conditioned
from otttn.inference.sampling import State
from otttn.linear.precision import ROUNDING


def prior_for(plain: np.ndarray, link: Link, runs: int) -> Hierarchy:
    """One relevance per input scales all that it does, and the inputs lean together towards logarithms or not."""
    size, spread, room = len(plain), tuning.SCALE_SPREAD, 1 + int(runs / (2 * len(plain)))
    count, ridges = min(size, room, tuning.MOST_DIRECTIONS), min(room, tuning.MOST_RIDGES)
    prior = Hierarchy((size + ridges + 2) * (count + ridges * tuning.PLANES + tuning.FEW))
    fixed, normal, vanishing = prior.fixed, prior.normal, prior.vanishing

    def scale(doubt: float = 1.0) -> np.ndarray:
        """The logarithm of a factor that is usually well under one."""
        return spread * (doubt * normal() - fixed(1.0))

    relevance, degrees = vanishing(size) - fixed(np.log(size) / 2), np.arange(tuning.LOW_DEGREE + 1)[:, None, None]
    leaning, bends = (fixed(1.0) + normal()) / 2, fixed(np.log((plain + tuning.LEAST_BEND) / 2))
    prior.define("bends", plain[:, None] * leaning, bends + normal())
    prior.define("link", link.plain * (fixed(0.5) + normal()), fixed(np.log(link.doubt)))
    falls = scale(0.5) - fixed(1.0) + spread / 2 * normal(size)
    prior.define("trend", relevance + scale() + normal(size) / 2 + degrees * falls)
    prior.define("nugget", 2 * vanishing() - fixed(tuning.FEW / 2))
    prior.define("rates", np.array([relevance + scale() + own * normal(size) for own in (0.5, spread / 2)]))
    prior.define("decays", tuning.LOG_SPREAD * (vanishing(2) - fixed(1.0)))
    prior.define("levels", np.array([fixed(0.0), scale()]))
    strengths = scale(0.5) + spread / 2 * normal(count) - fixed(np.log1p(np.arange(count)) / 2)
    prior.define("directions", log_spread=np.vstack([relevance, fixed(np.zeros(ridges))])[:, None] + strengths)
    prior.define("tilt", log_spread=relevance + scale(0.5) - fixed(spread))
    widths = spread * (normal(ridges) - fixed(1.0))
    prior.define("widths", widths)
    steepness = np.vstack([relevance, fixed(0.0)])[:, None] + (normal(ridges) - fixed(1.0)) / 2 - widths
    prior.define("planes", log_spread=np.array([steepness] * tuning.PLANES))
    return prior


class Member:
    """The process under one draw of its parameters, given the runs."""

    def __init__(self, model: Warped, normals: np.ndarray, blur: float = 0.0) -> None:
        parameters, self.pullback = model.prior.at(normals)
        self.runs = Placed(model.table, parameters)
        self.runs.noises *= model.noises
        self.scores = model.scores + blur * model.link.scatter[: len(model.scores)]
        self.latent, self.by_link = bent(self.scores, parameters["link"])
        gram = self.runs.covariances(self.runs)
        gram.ravel()[:: len(gram) + 1] += self.runs.noises + ROUNDING * gram.diagonal()
        self.given = Conditioned(gram.T, self.latent - self.runs.mean)
        self._link = model.link

    def outputs(self, latent: np.ndarray) -> np.ndarray:
        return self._link.outputs(latent, self.runs.parameters["link"])

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return self.outputs(self.runs.like(table).fitted(self.runs, self.given.dual))


class Warped:
    """The posterior of the parameters' normals, given the runs of one output."""

    def __init__(self, inputs: Inputs, link: Link, prior: Hierarchy, data: Data) -> None:
        self.link, self.prior, self.data = link, prior, data
        # Merged replicates are less noisy, but a run is no noisier for lying where the law is thin.
        self.noises = data.noises / data.counts
        self.table, self.scores = inputs(data.x), link.scores[: len(data)]

    def __call__(self, normals: np.ndarray, blur: float) -> State:
        member = Member(self, normals, blur)
        given, count, runs = member.given, len(self.data), member.runs
        pull, half, whitening = given.dual / given.amplitude, given.half_slope(), given.whitening
        slopes = runs.slopes(np.add(half, half.T, order="C"), -pull) | {"link": pull * member.by_link - member.scores}
        gradient = member.pullback({name: each.sum(axis=0)[None] for name, each in slopes.items()})[:, 0] + normals

        def curvature(rng: np.random.Generator) -> np.ndarray:
            """Gauss-Newton's, for how the runs move against a function drawn from the process."""
            deviation, white = given.amplitude**0.5, rng.standard_normal(count)
            slopes = runs.slopes(np.repeat((white @ whitening)[:, None], count, axis=1), np.full(count, 1 / deviation))
            jacobian = member.pullback(slopes | {"link": -member.by_link / deviation}) @ whitening.T
            # The amplitude follows the parameters, and takes up any change of scale.
            jacobian -= np.outer(jacobian @ white, white / (white @ white))
            return jacobian @ jacobian.T + np.eye(len(normals))

        def wanted_blur() -> float:
            """A part of the runs that is fitted far more exactly than the rest must not outweigh it."""
            misses = given.left_out * np.exp(-runs.parameters["link"] * member.scores)
            return tuning.NEGLIGIBLE / 2 * min(rms(misses), 1)

        cost = given.cost - runs.parameters["link"] * member.scores.sum() + normals @ normals / 2
        return State(normals, float(cost), gradient, curvature, wanted_blur)

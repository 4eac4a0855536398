"""A Gaussian process that learns its coordinates.

A power of the output is the sum of a trend in each input, a few ridges and two radial parts, all in powers of
the inputs. A ridge is the smoothed largest or least of a few planes, and makes bends and kinks. The first radial
part also measures distance along oblique directions in the inputs and the ridges. Both may grow across the law.
Several outputs can share all of that, each with a power and an amplitude of its own.
"""

import numpy as np
from scipy.linalg import blas

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.hierarchy import Hierarchy, Parameters
from otttn.inference.kinship import directions
from otttn.inference.placing import Placed
from otttn.inference.powers import Inputs, Link
from otttn.inference.process import Conditioned
from otttn.inference.sampling import State
from otttn.inference.sloped import Sloped, end_points
from otttn.kernels.coordinates import Places
from otttn.kernels.elementary import bent
from otttn.linear.precision import ROUNDING


def prior_for(inputs: Inputs, link: Link, readings: int, has_slopes: bool) -> Hierarchy:
    """One relevance per input scales all that it does, and the inputs lean together towards logarithms or not.

    A guide bends like the output, which is likely a line in it. That line may dwarf all the rest.
    """
    plain, size, spread = inputs.plain, len(inputs.plain), tuning.SCALE_SPREAD
    room, is_guide = 1 + readings // (2 * size), (np.arange(size) >= size - inputs.guides)[:, None]
    count, ridges = min(size, room, tuning.MOST_DIRECTIONS), min(room, tuning.MOST_RIDGES)
    most = (size + ridges + 2) * (count + ridges * tuning.PLANES + tuning.FEW + 1) + len(link.plain)
    prior = Hierarchy(most, Places)
    fixed, normal, vanishing = prior.fixed, prior.normal, prior.vanishing

    def scale(doubt: float = 1.0) -> np.ndarray:
        """The logarithm of a factor that is usually well under one."""
        return spread * (doubt * normal() - fixed(1.0))

    relevance, degrees = vanishing(size) - fixed(np.log(size) / 2), np.arange(tuning.LOW_DEGREE + 1)[:, None, None]
    leaning, bends = (fixed(1.0) + normal()) / 2, fixed(np.log((plain + tuning.LEAST_BEND) / 2)) + normal()
    power = fixed(1.0) + normal() / 2 if inputs.guides else fixed(0.5) + normal()
    bend = link.doubt[:, None] * normal(len(link.doubt))
    centres = np.where(is_guide, plain[:, None] * power + bend[0], plain[:, None] * leaning)
    prior.define("bends", centres, bends - is_guide * fixed(spread))
    prior.define("link", link.plain[:, None] * power + bend)
    falls, sizes = scale(0.5) - fixed(1.0) + spread / 2 * normal(size), relevance + scale() + normal(size) / 2
    dwarfing = spread * (normal() + fixed(0.5)) if inputs.guides else fixed(0.0)
    sizes = np.where(is_guide, vanishing(size), sizes) if inputs.guides else sizes
    prior.define("trend", sizes + degrees * falls + (degrees == 0) * is_guide * dwarfing)
    nuggets = [2 * vanishing()]
    if has_slopes:
        nuggets[:0] = (2 * vanishing() + relevance / 2 + spread / 2 * normal(size))[: size - inputs.guides]
    prior.define("nugget", np.array(nuggets) - fixed(tuning.FEW / 2))
    prior.define("rates", np.array([relevance + scale() + own * normal(size) for own in (0.5, spread / 2)]))
    prior.define("decays", tuning.LOG_SPREAD * (vanishing(2) - fixed(1.0)))
    prior.define("levels", np.array([fixed(0.0), scale()]))
    strengths = scale(0.5) + spread / 2 * normal(count) - fixed(np.log1p(np.arange(count)) / 2)
    prior.define("directions", log_spread=np.vstack([relevance, fixed(np.zeros(ridges))])[:, None] + strengths)
    prior.define("tilt", log_spread=relevance + scale(0.5) - fixed(spread))
    widths = spread * (normal(ridges) - fixed(1.0))
    prior.define("widths", widths - dwarfing)
    steepness = np.vstack([relevance, fixed(0.0)])[:, None] + (normal(ridges) - fixed(1.0)) / 2 - widths
    prior.define("planes", log_spread=np.array([steepness] * tuning.PLANES))
    return prior


class Member:
    """The process under one draw of its parameters, given the runs. Rows are their readings, and columns outputs."""

    def __init__(self, model: Warped, normals: np.ndarray, blur: np.ndarray | float = 0.0) -> None:
        parameters, self.pullback = model.prior.at(normals)
        readings, bend = model.readings, parameters["link"]
        self.runs = model.placed(parameters)
        self.runs.noises *= model.noises
        blurred = model.targets + blur * model.scatter
        self.scores, (self.latent, self.by_link) = blurred, bent(blurred, bend)
        if model.data.slopes is not None:
            self.scores, rows = blurred[readings.values][readings.runs], readings.is_slope
            self.latent[rows] = blurred[rows] * np.exp(bend * self.scores[rows])
            self.by_link[rows] = self.latent[rows] * self.scores[rows]
        gram = self.runs.gram()
        np.einsum("ii->i", gram)[:] += self.runs.noises + ROUNDING * gram.diagonal()
        self.given = Conditioned(gram.T, self.latent - self.runs.mean[:, None])


def _voices(y: np.ndarray) -> float:
    """How many independent outputs these are worth."""
    values = np.linalg.svd(directions(y), compute_uv=False) + ROUNDING
    return float(values.sum() ** 2 / (values @ values))


class Warped:
    """The posterior of the parameters' normals, given the runs of one output, or of several without slopes."""

    def __init__(self, inputs: Inputs, link: Link, prior: Hierarchy, data: Data, rng: np.random.Generator) -> None:
        self.link, self.prior, self.data, self.voices = link, prior, data, _voices(data.y)
        self.readings = readings = data.column(0).readings
        # Merged replicates are less noisy, but a run is no noisier for lying where the law is thin.
        self.noises = np.broadcast_to(data.pooled_noises / data.counts, len(data))[readings.runs]
        self.table = inputs(data.x if data.slopes is None else end_points(readings))
        slopes = data.readings.targets.reshape(len(readings), -1) * link.slopes(data.y)[readings.runs]
        self.targets = np.where(readings.is_slope[:, None], slopes, link.scores(data.y)[readings.runs])
        self.scatter = rng.standard_normal(self.targets.shape)

    def placed(self, parameters: Parameters) -> Placed | Sloped:
        if self.data.slopes is None:
            return Placed(self.table, parameters)
        return Sloped(self.table, parameters, self.readings)

    def __call__(self, normals: np.ndarray, blur: np.ndarray | float, rng: np.random.Generator) -> State:
        member = Member(self, normals, blur)
        given, runs, (count, outputs) = member.given, member.runs, self.targets.shape
        pull, link = given.dual / given.amplitude, runs.parameters.at.link
        own, others = given.random_slope(round(tuning.TRACE_PROBES * self.voices), rng)
        slopes = runs.slopes(own, others, -pull[:, 0]) @ np.ones((count, 1))
        slopes[link, 0] = np.sum(pull * member.by_link - member.scores, axis=0) / outputs

        def curvature(rng: np.random.Generator) -> np.ndarray:
            """Gauss-Newton's, for how the runs move against a function drawn from the process."""
            deviations, white, whitening = given.amplitude**0.5, rng.standard_normal(count), given.whitening
            slopes = runs.slopes(np.ones((1, count)), white[None] @ whitening, np.full(count, 1 / deviations[0]))
            # With random signs, the outputs' links do not seem to act together.
            signs = np.sign(np.resize(white * white[0], outputs))
            slopes[link] = (-member.by_link / deviations * signs / outputs**0.5).T
            jacobian = blas.dtrmm(1.0, whitening, member.pullback(slopes).T, lower=1, overwrite_b=1).T
            # The amplitude follows the parameters, and takes up any change of scale.
            jacobian -= np.outer(jacobian @ white, white / (white @ white))
            matrix = (jacobian := jacobian * self.voices**0.5) @ jacobian.T
            np.einsum("ii->i", matrix)[:] += 1
            return matrix

        def wanted_blur() -> np.ndarray:
            """A part of the runs that is fitted far more exactly than the rest must not outweigh it."""
            misses = given.left_out * np.exp(-runs.parameters["link"] * member.scores)
            kinds = self.readings.is_slope.astype(int)
            squares = np.array([np.bincount(kinds, each**2) / np.bincount(kinds) for each in misses.T]).T
            return tuning.NEGLIGIBLE / 2 * np.minimum(np.sqrt(squares), 1)[kinds]

        cost = given.cost - np.sum(member.scores @ runs.parameters["link"]) / outputs
        cost, gradient = (
            self.voices * cost + normals @ normals / 2,
            self.voices * member.pullback(slopes)[:, 0] + normals,
        )
        return State(normals, float(cost), gradient, curvature, wanted_blur)

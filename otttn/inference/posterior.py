"""What the runs leave unknown of the model. Every error bar comes from here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.noise_shapes import NoiseShape
from otttn.inference.sources import Source, in_parts
from otttn.inference.unseen import Unseen
from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Posterior:
    """model = mean + scale * (the sum of each source times its row of `loadings`), and a run adds white `noise`.

    All variances are in units of each output's `scale`, whose square may overflow. `masses` are the
    sources' variances under the law, and `totals` the outputs'. The noise of an output in `shapes` varies.
    """

    mean: TensorFunction
    scale: np.ndarray
    sources: Sequence[Source]
    loadings: np.ndarray
    masses: np.ndarray
    noise: np.ndarray
    totals: np.ndarray
    shapes: Mapping[int, NoiseShape] = field(default_factory=dict)

    @property
    def spreads(self) -> np.ndarray:
        """Each output's variance about the mean, integrated under the law, without its noise."""
        return self.masses @ self.loadings**2

    @property
    def errors(self) -> np.ndarray:
        """The RMS error on a new run, over the output's deviation."""
        return np.sqrt((self.spreads + self.noise) / self.totals)

    def source_variances(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([in_parts(source.variances, x) for source in self.sources])

    def variances(self, x: np.ndarray) -> np.ndarray:
        """(points, outputs), without the noise."""
        return self.source_variances(x) @ self.loadings**2

    def noise_shapes(self, x: np.ndarray) -> np.ndarray:
        """The factors on each output's noise, as (points, outputs)."""
        factors = np.ones((len(x), len(self.noise)))
        for (output, shape), means in zip(
            self.shapes.items(), self.mean(x).T[list(self.shapes)] if self.shapes else ()
        ):
            factors[:, output] = shape(x, means)
        return factors

    def covariances(self, x: np.ndarray) -> np.ndarray:
        """Between the points, summed over the outputs."""
        return np.sum([source.covariances(x) * (row @ row) for source, row in zip(self.sources, self.loadings)], axis=0)

    def source_draws(self, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """A function to (points, draws, sources)."""
        parts = [source.drawn(count, rng) for source in self.sources]
        return lambda x: np.stack([part(x) for part in parts], axis=-1)

    def draws(self, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """Of the model's distance from the mean: a function to (points, draws, outputs)."""
        sources = self.source_draws(count, rng)
        return lambda x: sources(x) @ self.loadings

    def unseen_by_input(self, output: int) -> np.ndarray:
        """The variance that the design cannot see, over the output's, shared among the inputs."""
        shares = np.zeros(len(self.mean.groups))
        for source, mass, loading in zip(self.sources, self.masses, self.loadings[:, output]):
            if isinstance(source, Unseen):
                own = source.by_input(len(shares))
                shares += mass * loading**2 * own / own.sum()
        return shares / self.totals[output]

    def marginal(self, outputs: Sequence[int]) -> Posterior:
        chosen = list(outputs)
        kept = np.flatnonzero(self.loadings[:, chosen].any(axis=1)).tolist() or [0]
        sources, loadings = [self.sources[k] for k in kept], self.loadings[np.ix_(kept, chosen)]
        variances = self.masses[kept], self.noise[chosen], self.totals[chosen]
        shapes = {place: self.shapes[output] for place, output in enumerate(chosen) if output in self.shapes}
        return Posterior(self.mean.marginal(chosen), self.scale[chosen], sources, loadings, *variances, shapes)

    def widened(self) -> Posterior:
        """For intervals. The size of the unseen is only extrapolated, and may be several times off."""
        scatter = np.log(tuning.UNSEEN_WIDTH)
        sources = [replace(each, scatter=scatter) if isinstance(each, Unseen) else each for each in self.sources]
        return replace(self, sources=sources)

    def with_errors(self, errors: np.ndarray) -> Posterior:
        """Scaled to errors that fresh runs have shown."""
        own = self.errors
        factors = errors / np.where(own > 0, own, 1.0)
        noise = np.where(own > 0, self.noise * factors**2, errors**2 * self.totals)
        return replace(self, loadings=self.loadings * factors, noise=noise)

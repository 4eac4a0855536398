"""A probability law whose density is the square of a network, in normal scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.bases.of_scores import ScoreBasis
from otttn.linear.products import row_kronecker
from otttn.network.grams import batch_size, grams_down, grams_up
from otttn.network.tensor import Tensor

_DRAWN_AT_ONCE = 4000


@dataclass(frozen=True, eq=False)
class SquaredNetwork:
    """The density is the tensor's square times the standard normal one.

    The tensor is orthogonalised, binary, with leaf cores and of norm one, so that integrating out a
    branch leaves an identity matrix. `in_levels` tells each input's kind of `ScoreBasis`.
    """

    tensor: Tensor
    in_levels: Sequence[bool]

    @cached_property
    def bases(self) -> list[ScoreBasis]:
        return list(map(ScoreBasis, self.in_levels, self.tensor.sizes))

    def amplitudes(self, scores: np.ndarray) -> np.ndarray:
        up = [basis.values(column) for basis, column in zip(self.bases, scores.T)]
        for core, edges in zip(self.tensor.cores, self.tensor.tree.children):
            joint = up[edges[0]] if len(edges) == 1 else row_kronecker(up[edges[0]], up[edges[1]])
            up.append(joint @ core.reshape(joint.shape[1], -1))
        return up[-1][:, 0]

    def _up(self, matrices: Mapping[int, np.ndarray]) -> list[np.ndarray]:
        return grams_up(self.tensor, [matrices.get(i, np.eye(size)[None]) for i, size in enumerate(self.tensor.sizes)])

    def integral(self, matrices: Mapping[int, np.ndarray]) -> np.ndarray:
        """With the products of some inputs' functions replaced by batches of matrices, and the rest integrated out."""
        return self._up(matrices)[-1][:, 0, 0]

    def at(self, inputs: Sequence[int], scores: np.ndarray) -> dict[int, np.ndarray]:
        """The matrices that fix these inputs."""
        tables = [self.bases[index].values(column) for index, column in zip(inputs, scores.T)]
        return {index: table[:, :, None] * table[:, None] for index, table in zip(inputs, tables)}

    def forms(self, index: int, given: Sequence[int], scores: np.ndarray) -> np.ndarray:
        """For each point, the matrix M of trace one for which b'Mb is the input's conditional density."""
        (forms,) = grams_down(self.tensor, self._up(self.at(given, scores)), [index])
        traces = np.einsum("nkk->n", forms)[:, None, None]
        return np.where(traces > 0, forms, np.eye(forms.shape[1], 1) * np.eye(1, forms.shape[1])) / np.where(
            traces > 0, traces, 1
        )

    def in_batches(self, function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
        starts = range(0, len(arrays[0]), size := batch_size(self.tensor))
        return np.concatenate(
            [function(*(a[start : start + size] for a in arrays)) for start in starts] or [np.empty(0)]
        )

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        sizes = np.diff([*range(0, count, _DRAWN_AT_ONCE), count])
        return np.vstack([np.empty((0, len(self.bases))), *(self._drawn(size, rng) for size in sizes)])

    def _drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Exactly, in one walk of the tree.

        With the right branch integrated out, the left one's density is a mixture over the right one's
        orthonormal functions. One of them is drawn, then the left inputs, then the right ones given those.
        """
        tree, cores = self.tensor.tree, self.tensor.cores
        scores, rows = np.empty((count, tree.dimension)), np.arange(count)
        up: dict[int, np.ndarray] = {}
        # Each entry: a node, the coefficients of its functions or of their products, and its children done.
        stack: list[tuple[int, np.ndarray, int]] = [(tree.root, np.ones((count, 1)), 0)]
        while stack:
            node, state, done = stack.pop()
            edges, core = tree.children[node], cores[node]
            flat = core.reshape(-1, core.shape[-1])
            if done == 0:
                state = (state @ flat.T / np.linalg.norm(state, axis=1, keepdims=True)).reshape(count, *core.shape[:-1])
            if len(edges) == 1:
                basis = self.bases[edges[0]]
                scores[:, edges[0]] = basis.quantiles(row_kronecker(state, state), rng.random(count))
                up[tree.dimension + node] = basis.values(scores[:, edges[0]]) @ core
            elif done == 2:
                up[tree.dimension + node] = row_kronecker(*map(up.pop, edges)) @ flat
            else:
                if done == 0:
                    masses = np.cumsum(np.sum(state**2, axis=1), axis=1)
                    below = state[rows, :, np.argmax(masses > rng.random((count, 1)) * masses[:, -1:], axis=1)]
                else:
                    below = np.einsum("na,nab->nb", up[edges[0]], state)
                stack += [(node, state, done + 1), (edges[done] - tree.dimension, below, 0)]
        return scores

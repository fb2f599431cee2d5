"""How well embeddings tell one video's objects apart, as measured in that video.

Distances within one object are compared with distances between rivals. Where the two overlap, appearance says nothing.
"""

import numpy as np

RIVAL, SAME = range(2)
# With this many distances of each kind, the measurement is trusted by half.
FEW_PAIRS = 30


class Separation:
    """Two Gaussians with one variance, whose log likelihood ratio is linear in the distance."""

    def __init__(self) -> None:
        # For each kind of pair: the count, sum and sum of squares of the distances.
        self._moments = np.zeros((2, 3))

    def learn(self, same: np.ndarray, rivals: np.ndarray, kept: float = 1.0) -> None:
        """Take in distances of both kinds, and keep this share of the weight of the earlier ones."""
        self._moments *= kept
        for kind, values in (SAME, same), (RIVAL, rivals):
            self._moments[kind] += len(values), values.sum(), values @ values

    def evidence(self, distances: np.ndarray) -> np.ndarray:
        """The log odds that each distance adds to its pair's being one object."""
        counts = self._moments[:, 0] + 1e-9
        means = self._moments[:, 1] / counts
        variance = (self._moments[:, 2] / counts - means**2).mean() + 1e-4
        trust = counts.min() / (counts.min() + FEW_PAIRS)
        return trust * max(means[RIVAL] - means[SAME], 0) / variance * (means.mean() - distances)


def distances_of(cosines: np.ndarray) -> np.ndarray:
    """Between unit vectors, from their products. This measure's errors are near to Gaussian."""
    return np.sqrt(np.maximum(1 - cosines, 0))


def unit(vectors: np.ndarray) -> np.ndarray:
    """(N, D) vectors at length 1, in float32."""
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)).astype(np.float32)

"""The usual ways of making more of the rare class. Each returns `count` new unstable inputs."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tsadaemon.arrays import Floats, Ints
from tsadaemon.studies.common.faults import Samples

_NEIGHBOURS = 5


def duplicated(samples: Samples, count: int, rng: np.random.Generator) -> Floats:
    return samples[rng.choice(np.flatnonzero(samples.unstable), count)].inputs


def smote(samples: Samples, count: int, rng: np.random.Generator) -> Floats:
    """SMOTE: x + u (neighbour − x), for an unstable sample x and u uniform from 0 to 1."""
    rare = samples.inputs[samples.unstable]
    return _blends(rare, rng.integers(len(rare), size=count), rng)


def adasyn(samples: Samples, count: int, rng: np.random.Generator) -> Floats:
    """SMOTE, from each sample as often as it has stable neighbours."""
    rare = samples.inputs[samples.unstable]
    exposure = (~samples.unstable[_neighbours(samples.inputs, rare)]).mean(1) + 1e-9
    return _blends(rare, rng.choice(len(rare), count, p=exposure / exposure.sum()), rng)


def _blends(rare: Floats, origins: Ints, rng: np.random.Generator) -> Floats:
    partners = _neighbours(rare, rare)[origins, rng.integers(_NEIGHBOURS, size=len(origins))]
    return rare[origins] + rng.random((len(origins), 1, 1), np.float32) * (rare[partners] - rare[origins])


def _neighbours(among: Floats, members: Floats) -> Ints:
    """The nearest to each of `members`, other than itself."""
    return nearest(among, members, _NEIGHBOURS + 1)[1][:, 1:]


def nearest(among: Floats, images: Floats, count: int) -> tuple[Floats, Ints]:
    """[image, count] distances and indices."""
    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(among.reshape(len(among), -1))
    distances, indices = index.kneighbors(images.reshape(len(images), -1))
    return distances, indices

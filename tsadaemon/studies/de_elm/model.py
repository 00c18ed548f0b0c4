"""From the 23 features to a verdict: scaling, principal components, selection and the machine."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA

from tsadaemon.arrays import Floats
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.de_elm.elm import Elm, fitness, random_hidden
from tsadaemon.studies.de_elm.search import Search, floating_backward_selection

_COMPONENTS = 13
_JUDGES = 5  # a set of features is scored by the mean fitness of this many random ELMs


@dataclass(frozen=True)
class Projection:
    """From [event, 1, feature] to [event, input]."""

    mean: Floats
    matrix: Floats

    def __call__(self, features: Floats) -> Floats:
        return (features[:, 0] - self.mean) @ self.matrix


def scaled(samples: Samples) -> Projection:
    """Each feature spans 2, around its mean."""
    features = samples.inputs[:, 0]
    return Projection(features.mean(0), np.diag(2 / np.ptp(features, axis=0)))


def principal(samples: Samples) -> Projection:
    scaling = scaled(samples)
    components = PCA(_COMPONENTS, svd_solver="full").fit(scaling(samples.inputs)).components_
    return Projection(scaling.mean, scaling.matrix @ components.T)


def selected(samples: Samples, rng: np.random.Generator) -> Projection:
    projection, judges = principal(samples), random_hidden(_JUDGES, _COMPONENTS, rng)
    components = projection(samples.inputs)

    def merit(kept: list[int]) -> float:
        subset = Samples(components[:, kept], samples.unstable)
        return float(np.mean([fitness(hidden[[*kept, -1]], subset) for hidden in judges]))

    return Projection(projection.mean, projection.matrix[:, floating_backward_selection(merit, _COMPONENTS)])


def plain(samples: Samples, rng: np.random.Generator) -> Elm:
    return Elm.fitted(random_hidden(1, samples.inputs.shape[1], rng)[0], samples)


def tuned(samples: Samples, search: Search, members: int, generations: int, rng: np.random.Generator) -> Elm:
    population = random_hidden(members, samples.inputs.shape[1], rng)
    return Elm.fitted(search(lambda hidden: fitness(hidden, samples), population, generations, rng), samples)

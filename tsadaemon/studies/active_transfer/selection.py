"""Ways of choosing which faults to simulate to their end, and fine-tuning on them round by round."""

import copy
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import nn

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.learn.loop import Recipe, fit
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.training import cross_entropy, outputs_of

# Given the network so far and which of the pool are labelled: so many others. It never sees a label.
Strategy = Callable[[nn.Module, Flags, int], Ints]


def at_random(seed: int) -> Strategy:
    rng = np.random.default_rng(seed)
    return lambda _, labelled, count: rng.choice(np.flatnonzero(~labelled), count, replace=False)


def by_entropy(pool: Floats) -> Strategy:
    """Of two classes, the entropy is highest where the log odds are nearest 0."""

    def choose(network: nn.Module, labelled: Flags, count: int) -> Ints:
        unknown = np.flatnonzero(~labelled)
        return unknown[abs(outputs_of(network, pool[unknown])[:, 0]).argsort()[:count]]

    return choose


def by_diversity(pool: Floats) -> Strategy:
    """Each choice is the sample farthest from all those labelled or chosen before it."""
    flat = pool.reshape(len(pool), -1)
    products = flat @ flat.T
    squared_distance = products.diagonal()[:, None] + products.diagonal() - 2 * products

    def choose(_: nn.Module, labelled: Flags, count: int) -> Ints:
        nearest, chosen = squared_distance[labelled].min(axis=0, initial=np.inf), []
        nearest[labelled] = -np.inf
        for _round in range(count):
            chosen.append(farthest := nearest.argmax())
            nearest = np.minimum(nearest, squared_distance[farthest])
            nearest[farthest] = -np.inf
        return np.array(chosen)

    return choose


def rounds(
    source: nn.Module, pool: Samples, first: Ints, strategy: Strategy, budgets: Sequence[int], recipe: Recipe
) -> Iterator[nn.Module]:
    """The network after each of `budgets` labels, starting with the `first`. It learns on in place."""
    network, labelled = copy.deepcopy(source), np.zeros(len(pool), bool)
    labelled[first] = True
    for budget in budgets:
        if more := budget - int(labelled.sum()):
            labelled[strategy(network, labelled, more)] = True
        fit(network, pool.inputs[labelled], pool.unstable[labelled], cross_entropy, recipe, budget)
        yield network

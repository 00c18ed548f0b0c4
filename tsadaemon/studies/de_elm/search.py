"""Three population searches for the fittest point in [-1, 1], and backward selection of features."""

from collections.abc import Callable

import numpy as np

from tsadaemon.arrays import Floats

Fitness = Callable[[Floats], float]
Search = Callable[[Fitness, Floats, int, np.random.Generator], Floats]  # from a population, for generations

_CROSSOVER, _STRIDE = 0.8, 1.0  # the paper's CR and F
_MUTATED_SHARE, _MUTATION = 0.05, 0.3
_PULL, _INERTIA = 1.5, (0.9, 0.4)


def _all(fitness: Fitness, population: Floats) -> Floats:
    return np.array([fitness(member) for member in population])


def differential_evolution(
    fitness: Fitness, population: Floats, generations: int, rng: np.random.Generator
) -> Floats:
    """DE/rand/1/bin: each member is crossed with a + F (b − c), of three others, and the fitter is kept."""
    population, fit, size = population.copy(), _all(fitness, population), len(population)
    for _ in range(generations):
        others = rng.random((size, size)) + np.eye(size)
        a, b, c = population[others.argsort()[:, :3].T]
        crossed = rng.random(population.shape) < _CROSSOVER
        trials = np.where(crossed, a + _STRIDE * (b - c), population).clip(-1, 1)
        trial_fit = _all(fitness, trials)
        better = trial_fit >= fit
        population[better], fit[better] = trials[better], trial_fit[better]
    return np.asarray(population[fit.argmax()])


def genetic(fitness: Fitness, population: Floats, generations: int, rng: np.random.Generator) -> Floats:
    """Tournaments of two, uniform crossover, Gaussian mutation, and the best kept."""
    fit, size = _all(fitness, population), len(population)
    for _ in range(generations):
        a, b = rng.integers(size, size=(2, 2, size))
        mothers, fathers = population[np.where(fit[a] >= fit[b], a, b)]
        children = np.where(rng.random(population.shape) < 0.5, mothers, fathers)
        children += rng.normal(0, _MUTATION, children.shape) * (rng.random(children.shape) < _MUTATED_SHARE)
        children[0] = population[fit.argmax()]
        population = children.clip(-1, 1)
        fit = _all(fitness, population)
    return np.asarray(population[fit.argmax()])


def particle_swarm(
    fitness: Fitness, population: Floats, generations: int, rng: np.random.Generator
) -> Floats:
    """With an inertia that falls as it goes."""
    best, fit, velocity = population.copy(), _all(fitness, population), np.zeros_like(population)
    for inertia in np.linspace(*_INERTIA, generations):
        own, shared = _PULL * rng.random((2, *population.shape))
        velocity = inertia * velocity + own * (best - population) + shared * (best[fit.argmax()] - population)
        population = (population + velocity).clip(-1, 1)
        new_fit = _all(fitness, population)
        better = new_fit > fit
        best[better], fit[better] = population[better], new_fit[better]
    return np.asarray(best[fit.argmax()])


def floating_backward_selection(merit: Callable[[list[int]], float], features: int) -> list[int]:
    """Drop a feature while that does no harm, and take one back whenever that helps."""
    kept = frozenset(range(features))
    best = merit(sorted(kept))
    while True:
        before = kept
        for dropping in (True, False):
            choices = [kept ^ {k} for k in range(features) if (k in kept) == dropping and kept != {k}]
            merits = [merit(sorted(choice)) for choice in choices]
            if merits and (max(merits) >= best if dropping else max(merits) > best):
                kept, best = choices[int(np.argmax(merits))], max(merits)
        if kept == before:
            return sorted(kept)

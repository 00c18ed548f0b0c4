"""Each paper's inputs and model, fitted to the common faults."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from torch import nn

from tsadaemon.arrays import Floats
from tsadaemon.assess.features import Features
from tsadaemon.assess.pseudo_measurements import OPEN_PU
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.learn.loop import Loss, Recipe
from tsadaemon.learn.networks import TcnGru
from tsadaemon.studies import fl_cnn
from tsadaemon.studies.active_transfer import study as active_transfer
from tsadaemon.studies.common.faults import Samples
from tsadaemon.studies.common.report import Report
from tsadaemon.studies.common.signals import Signals, at_instants
from tsadaemon.studies.common.training import (
    Classifier,
    adam,
    classifier,
    cross_entropy,
    standardiser,
    trained,
)
from tsadaemon.studies.compare.windows import WINDOW_S, Windows
from tsadaemon.studies.ddpm import diffusion, images
from tsadaemon.studies.de_elm import elm, features, model, search
from tsadaemon.studies.stgcn import inputs
from tsadaemon.studies.stgcn.network import Stgcn

DAEMON_FEATURES = "TCN-GRU on the daemon's features"
_DURING, _AFTER = 4, 6  # the STGCN's instants
_EVOLVED_ON = 3000


@dataclass(frozen=True)
class Method:
    describe: Callable[[Windows], Floats]
    fit: Callable[[Samples], Classifier]


def methods(report: Report, placement: Placement) -> dict[str, Method]:
    """The networks all get the same epochs."""
    recipe = adam(report.size(12, 3), report.size(128, 32))
    daemon_features = Features(placement, WINDOW_S)
    return {
        "fl-cnn": Method(
            lambda w: fl_cnn.describe(w.signals), _network(fl_cnn.Network, recipe, fl_cnn.focal)
        ),
        "active-transfer": Method(
            lambda w: active_transfer.describe(w.signals)[:, -8:].copy(), _network(TcnGru, recipe)
        ),
        "ddpm": Method(lambda w: images.describe(w.signals), lambda samples: _ddpm(report, samples, recipe)),
        "de-elm": Method(
            lambda w: features.describe(w.signals, margin=1), lambda samples: _de_elm(report, samples)
        ),
        "stgcn": Method(
            lambda w: _stgcn_inputs(w.signals),
            lambda samples: _stgcn(placement.case, samples, recipe),
        ),
        DAEMON_FEATURES: Method(lambda w: daemon_features(w.t_s, w.phasors), _network(TcnGru, recipe)),
    }


def _network(
    build: Callable[[int], nn.Module], recipe: Recipe, loss: Loss = cross_entropy
) -> Callable[[Samples], Classifier]:
    def fit(samples: Samples) -> Classifier:
        normalisation = standardiser(samples.inputs)
        network = trained(lambda: build(samples.inputs.shape[2]), samples.mapped(normalisation), recipe, loss)
        return lambda windows: classifier(network)(normalisation(windows))

    return fit


def _ddpm(report: Report, samples: Samples, recipe: Recipe) -> Classifier:
    """With one colour scale for all images: scaled by its own range, a quiet row would show only noise."""
    scaling = images.by_training_range(samples.inputs)
    hues = samples.mapped(scaling)
    count = round(0.44 * len(hues))  # as many, in proportion, as the paper adds
    made = diffusion.generated(hues.inputs[hues.unstable], count, report.size(80, 1), report.size(20, 2))
    network = trained(images.ImageCnn, hues.with_unstable(made), recipe)
    return lambda windows: classifier(network)(scaling(windows))


def _de_elm(report: Report, samples: Samples) -> Classifier:
    """Selected and evolved on some of the faults, and its output layer then fitted to all."""
    some, rng = samples[:_EVOLVED_ON], np.random.default_rng(0)
    projection = model.selected(some, rng)
    effort = report.size((200, 20), (4, 1))
    evolved = model.tuned(some.mapped(projection), search.differential_evolution, *effort, rng)
    machine = elm.Elm.fitted(evolved.hidden, samples.mapped(projection))
    return lambda described: expit(8 * (machine(projection(described)) - 0.5))


def _stgcn_inputs(signals: Signals) -> Floats:
    """The window, then the graphs, which here must come from the currents too."""
    (first, cleared), (count, frames) = signals.fault_span, signals.faulted.shape
    during = np.linspace(first + 1, cleared - 2, _DURING, axis=1).round().astype(int)
    instants = np.column_stack(
        [np.zeros(count, int), during, np.tile(np.arange(frames - _AFTER, frames), (count, 1))]
    )
    stages = instants[:, [0, 1, -1]]
    case, ends = (
        signals.case,
        np.stack([at_instants(current, stages) for current in signals.branch_currents], -1),
    )
    is_open = np.fmin.reduce(abs(ends), -1) < OPEN_PU
    is_open[:, 1] = is_open[:, 0]
    branches = case.admittances.reshape(-1, 4) * ~is_open[..., None]
    # The current that enters a branch and does not leave it flows into the fault: a shunt at both its ends.
    voltage = np.maximum(abs(at_instants(signals.voltage, stages)[:, 1, case.ends]), 0.01)
    branches[:, 1, :, ::3] -= 0.5j * np.nan_to_num(abs(ends[:, 1].sum(-1, keepdims=True)) / voltage)
    parts = (at_instants(inputs.describe(signals), instants), inputs.weights(case, branches))
    return np.concatenate([part.reshape(count, -1) for part in parts], 1, dtype=np.float32)


def _stgcn(case: Case, samples: Samples, recipe: Recipe) -> Classifier:
    packing = inputs.Packing(case, _DURING, _AFTER)
    normalisation = standardiser(packing.windows(samples.inputs))

    def standardised(rows: Floats) -> Floats:
        return packing.packed(normalisation(packing.windows(rows)), rows[:, packing.window_size :])

    network = trained(lambda: Stgcn(packing), samples.mapped(standardised), recipe)
    return lambda rows: classifier(network)(standardised(rows))

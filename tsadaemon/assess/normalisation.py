"""From a window's features to the networks' inputs: which channels they take, and on what scale."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Ints, kernel
from tsadaemon.assess.critical_machines import CriticalMachines

_LIMIT = 8.0  # standard deviations
_SMALLEST_SCALE = 0.02  # per unit or radians: a channel that hardly moves must not have its noise blown up


@dataclass(frozen=True)
class Normalisation:
    """The usual value and spread of each `kept` channel: the grid's own, or else those of `critical`."""

    kept: Ints
    mean: Floats
    scale: Floats
    critical: CriticalMachines | None = None

    @classmethod
    def of(cls, sample: Floats, critical: CriticalMachines | None = None) -> "Normalisation":
        """From a sample of the channels. Those that never move, as where no PMU sees, are left out."""
        kept = np.flatnonzero(np.fmax.reduce(sample, axis=(0, 1)) > np.fmin.reduce(sample, axis=(0, 1)))
        sample = sample[..., kept]
        spread = np.maximum(np.nanstd(sample, axis=(0, 1)), _SMALLEST_SCALE)
        return cls(kept, np.nanmean(sample, axis=(0, 1)), spread, critical)

    def __call__(self, features: Floats) -> Floats:
        """In standard deviations, with 0 for what is unseen."""
        channels = self.critical(features) if self.critical else features
        inputs = np.empty((*channels.shape[:2], len(self.kept)), np.float32)
        _standardise(channels, self.kept, self.mean, self.scale, inputs)
        return inputs


@kernel
def _standardise(channels: Floats, kept: Ints, mean: Floats, scale: Floats, inputs: Floats) -> None:
    for event in range(channels.shape[0]):
        for instant in range(channels.shape[1]):
            for index, channel in enumerate(kept):
                value = (channels[event, instant, channel] - mean[index]) / scale[index]
                inputs[event, instant, index] = 0 if np.isnan(value) else min(max(value, -_LIMIT), _LIMIT)

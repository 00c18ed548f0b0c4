"""How far each fault is from the stability boundary, on a scale that suits any grid."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import Runs

_NEAR = 0.08  # the share of all faults, on each side, that counts as near the boundary
_FAR_SHARE = 0.04  # of the faults far from it, how many are still trained on


@dataclass(frozen=True)
class MarginScale:
    """Ranks a fault within a sample: a wide swing is barely stable, and a late slip barely unstable."""

    spreads_deg: Floats  # of the stable ones, sorted
    delays_s: Floats  # from clearing to the slip, sorted

    @classmethod
    def of(cls, scenarios: Scenarios, runs: Runs) -> "MarginScale":
        delays_s = runs.slip_s - scenarios.clear_s
        return cls(np.sort(runs.max_spread_deg[~runs.unstable]), np.sort(delays_s[runs.unstable]))

    def margin(self, scenarios: Scenarios, runs: Runs) -> Floats:
        """The share of the sample that lies between each fault and the boundary; negative where stable."""
        wider = len(self.spreads_deg) - np.searchsorted(self.spreads_deg, runs.max_spread_deg)
        later = len(self.delays_s) - np.searchsorted(self.delays_s, runs.slip_s - scenarios.clear_s)
        return np.where(runs.unstable, later + 0.5, -wider - 0.5) / (
            len(self.spreads_deg) + len(self.delays_s)
        )


def judged_margin(log_odds: Floats) -> Floats:
    """A margin's size as the networks see it: half the share of the faults that they are less sure of."""
    return np.argsort(np.argsort(abs(log_odds))) / (2 * len(log_odds))


def share_kept(margin: Floats) -> Floats:
    """How likely a fault is to be trained on. Those far from the boundary teach little."""
    return _FAR_SHARE + (1 - _FAR_SHARE) * np.exp(-((margin / _NEAR) ** 2))

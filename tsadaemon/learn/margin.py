"""A fault's stability margin, as a rank that suits any grid; and how likely it is to be trained on.

The margin m is the share of a sample of faults that lies between this one and the limit. The fault is kept
with the probability 0.04 + 0.96 exp(−(m / 0.08)²).
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats

_NEAR = 0.08  # the share of all faults, on each side, that counts as near the limit
_FAR_SHARE = 0.04  # of the faults far from it, how many are still trained on


@dataclass(frozen=True)
class MarginScale:
    """Ranks a fault within a sample: a wide swing is barely stable, and a late slip barely unstable.

    A fault's delay is the time from its clearing to its slip, and NaN where it is stable.
    """

    spreads_deg: Floats  # of the stable ones, sorted
    delays_s: Floats  # of the others, sorted

    @classmethod
    def of(cls, spread_deg: Floats, delay_s: Floats) -> "MarginScale":
        stable = np.isnan(delay_s)
        return cls(np.sort(spread_deg[stable]), np.sort(delay_s[~stable]))

    def margin(self, spread_deg: Floats, delay_s: Floats) -> Floats:
        """The share of the sample that lies between each fault and the limit; negative where stable."""
        wider = len(self.spreads_deg) - np.searchsorted(self.spreads_deg, spread_deg)
        later = len(self.delays_s) - np.searchsorted(self.delays_s, delay_s)
        sample = len(self.spreads_deg) + len(self.delays_s)
        return np.where(np.isnan(delay_s), -wider - 0.5, later + 0.5) / sample


def margin_by_uncertainty(log_odds: Floats) -> Floats:
    """A margin's size as the networks see it: half the share of the faults that they are less sure of."""
    return np.argsort(np.argsort(abs(log_odds))) / (2 * len(log_odds))


def share_kept(margin: Floats, keep_all: bool = False) -> Floats:
    """How likely a fault is to be trained on. Those far from the limit teach little."""
    least = 1.0 if keep_all else _FAR_SHARE
    return least + (1 - least) * np.exp(-((margin / _NEAR) ** 2))

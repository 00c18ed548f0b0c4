"""The time-quality codes of IEEE C37.118.2, which COMTRADE of 2013 shares.

A frame's header has a code from 0 (locked) to 15 (failed), in which 1 to 11 mean an error within
10^(code - 10) s. Each PMU's STAT word has another in bits 8 to 6, in which 1 to 6 mean an error within
10^(code - 8) s, 7 a larger or unknown one, and 0 a device of the 2005 edition. Only STAT travels with the
phasors, so readers fold the header's code into it.
"""

from typing import Literal

import numpy as np

from tsadaemon.arrays import Ints

_SYNC_LOST, _STAMPED_ON_ARRIVAL, _UNLOCKED_TIME = 0x2000, 0x1000, 0x0030
_CODE_SHIFT, _CODE_BITS = 6, 0x01C0
_WITHIN_100_US = 4  # the first code that allows more than 26 µs, which is the standard's 1% of vector error
_UNKNOWN = 7
_HEADER_OFFSET = 2  # the header's code less STAT's, for the same error

Clock = Literal["locked", "unlocked", "arrival", "failed"]


def with_time_quality(stat: Ints, header_codes: Ints) -> Ints:
    """The STAT words [instant, PMU], marked as out of sync at each instant whose header's code is poor."""
    codes = np.minimum(header_codes.astype(np.int64) - _HEADER_OFFSET, _UNKNOWN)[:, None]
    worst = np.maximum(codes << _CODE_SHIFT, stat & _CODE_BITS)
    marked = stat & (0xFFFF ^ _CODE_BITS) | worst | _SYNC_LOST
    return np.where(codes >= _WITHIN_100_US, marked, stat).astype(np.uint16)


def clock_of(stat: int) -> Clock:
    """What one STAT word says of its PMU's clock."""
    code = (stat & _CODE_BITS) >> _CODE_SHIFT
    if stat & _STAMPED_ON_ARRIVAL:
        return "arrival"
    if code == _UNKNOWN:
        return "failed"
    return "unlocked" if stat & (_SYNC_LOST | _UNLOCKED_TIME) or code >= _WITHIN_100_US else "locked"

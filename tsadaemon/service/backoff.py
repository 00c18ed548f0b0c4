"""How long to wait before trying again."""

import random


def delay_s(failures: int, first_s: float, longest_s: float) -> float:
    """Doubles with each failure. The jitter keeps clients that failed together from returning together."""
    return min(first_s * 2.0 ** min(failures - 1, 30), longest_s) * random.uniform(0.75, 1.0)

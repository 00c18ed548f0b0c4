"""Fills numba's cache before the tests' workers start, or each would compile the same kernels."""

from tsadaemon.assess.monitor import warm_up
from tsadaemon.service.config import Config
from tsadaemon.service.intake.warm_up import warm_bundle

if __name__ == "__main__":
    warm_bundle(Config())
    warm_up(None)

import pytest

from tsadaemon.assess.bundle import load_bundle
from tsadaemon.learn.views import WindowMaker


@pytest.fixture(scope="session")
def shipped():
    return load_bundle()


@pytest.fixture(scope="session")
def windows(shipped):
    return WindowMaker(shipped.placement, shipped.window_s, shipped.rate_fps)

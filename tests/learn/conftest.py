import pytest

from tsadaemon.assess.bundle import load_bundle
from tsadaemon.learn.views import Viewer


@pytest.fixture(scope="session")
def shipped():
    return load_bundle()


@pytest.fixture(scope="session")
def viewer(shipped):
    return Viewer(shipped.placement, shipped.window_s, shipped.rate_fps)

import signal
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.brokers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A run started in the background ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """Other people's sample files and the reference events, which are kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the folder of sample files is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def case39():
    from tsadaemon.grid.psse import shipped_case

    return shipped_case()

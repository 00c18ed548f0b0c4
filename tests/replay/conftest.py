import sys
from dataclasses import dataclass

import pytest

from tests.brokers import Broker, Daemon
from tsadaemon_replay.cli import main


@dataclass
class Said:
    status: int
    out: str
    err: str


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A broker with the real daemon on it, shared since a start takes seconds."""
    folder = tmp_path_factory.mktemp("served")
    with Broker(folder / "broker") as broker, Daemon(folder / "daemon", broker.url) as daemon:
        broker.start()
        broker.daemon = daemon.start()
        yield broker


@pytest.fixture
def tsa_replay(monkeypatch, capsys):
    """Runs the command in this process."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["tsa-replay", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Said(ended.value.code, *capsys.readouterr())

    return run

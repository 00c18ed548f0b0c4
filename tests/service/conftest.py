import subprocess

import pytest

from tests.service.running import Running
from tsadaemon.service import logs
from tsadaemon.service.broker import link
from tsadaemon.service.status import probe, problems, reporter


@pytest.fixture
def run_daemon(tmp_path, cleanup, monkeypatch):
    """Starts a daemon in this process, with its waits for trouble to show cut short."""
    monkeypatch.setattr(reporter, "PERIOD_S", 0.1)
    monkeypatch.setattr(problems, "RAISE_AFTER_S", 0.2)
    monkeypatch.setattr(problems, "LONGEST_HOLD_S", 0.3)
    monkeypatch.setattr(problems, "CLEAR_AFTER_S", 0.3)
    monkeypatch.setattr(probe, "PERIOD_S", 0.2)
    monkeypatch.setattr(probe, "LOST_AFTER_S", 1.0)
    monkeypatch.setattr(link, "ECHO_TIMEOUT_S", 1.0)
    monkeypatch.setattr(logs, "configure", lambda settings: None)  # the process's logging is pytest's

    def run(url, config="", name="daemon", wait=True, bundle=None):
        return cleanup.enter_context(Running(tmp_path / name, url, config, bundle)).start(wait)

    return run


@pytest.fixture
def certificate(tmp_path):
    """Makes a self-signed certificate for 127.0.0.1, and returns its file and its key's."""

    def make(name):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        request += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), "-out", files[0], "-keyout", files[1]], check=True)
        return files

    return make

"""Compiling after an install: it is announced, and happens once wherever anything can be written."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import typer
from tsadaemon.cli.main import run_app

app = typer.Typer()

@app.command()
def command():
    from kernels import twice
    print(twice(21))

run_app(app)
"""


@pytest.fixture
def run(tmp_path):
    """A file in a folder's place stands for a read-only folder, which the superuser would ignore."""
    (tmp_path / "kernels.py").write_text(
        "from tsadaemon.arrays import kernel\ntwice = kernel(lambda n: 2 * n)"
    )
    (tmp_path / "__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CACHE")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")

    def command():
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr
        return done.stderr

    return command


def test_a_read_only_install_compiles_once_and_says_so(run):
    assert run().startswith("note: compiling for this processor")
    assert run() == ""


def test_with_nowhere_to_write_it_works_and_names_the_cure(run, tmp_path):
    (tmp_path / "cache").touch()
    assert "warning: every start must compile anew: set NUMBA_CACHE_DIR" in run()

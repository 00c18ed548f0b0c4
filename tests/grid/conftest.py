import pytest

from tests.grid.small_case import DYR, raw_text
from tsadaemon.grid.psse import read_case


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")

    def read(raw=None, dyr=DYR, simplify=None):
        (folder / "small.raw").write_text(raw_text() if raw is None else raw, newline="")
        (folder / "small.dyr").write_text(dyr, newline="")
        return read_case(folder / "small.raw", folder / "small.dyr", simplify)

    return read

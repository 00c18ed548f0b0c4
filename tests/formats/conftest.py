import pytest

from tsadaemon.formats.tables import cells


@pytest.fixture(scope="module", params=["pyarrow", "row by row"])
def either_parser(request):
    """Files as small as a test's never reach pyarrow by themselves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "_SMALL_BYTES", 0 if request.param == "pyarrow" else 2**30)
        yield

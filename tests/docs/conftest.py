from tests.service.conftest import run_daemon  # noqa: F401

"""Opens a report in a real browser."""

import contextlib
import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def opened(path):
    """Fails if the page asks for anything but itself, or reports an error."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda note: note.type == "error" and errors.append(note.text))
        page.goto(path.as_uri(), timeout=120_000)
        yield page
        assert (requests, errors) == ([path.as_uri()], [])

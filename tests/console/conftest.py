import pytest

from tests.brokers import PATIENCE_S
from tests.grading.pages import CHROMIUM
from tests.service.conftest import run_daemon  # noqa: F401


def is_breach(note):
    """As Plotly loads, it offers a style sheet for maps, which is meant to be refused."""
    for_maps = "inline style" in note.text and note.location["url"].endswith("plotly.min.js")
    return "Content Security Policy" in note.text and not for_maps


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    api = pytest.importorskip("playwright.sync_api")
    api.expect.set_options(timeout=PATIENCE_S * 1e3 / 2)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on a script error, a breach of the policy, or a request elsewhere.

    Charts take most of a browser's time, so a test that looks at none says `charts=False`.
    """
    contexts, wrong = [], []

    def open_page(url, width=1280, charts=True, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page, site = contexts[-1].new_page(), url.partition("#")[0]
        page.set_default_timeout(PATIENCE_S * 1e3)
        page.on("pageerror", wrong.append)
        page.on("console", lambda note: is_breach(note) and wrong.append(note.text))
        page.on("request", lambda asked: asked.url.startswith((site, "data:")) or wrong.append(asked.url))
        if not charts:
            page.route("**/plotly.min.js", lambda route: route.abort())
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not wrong

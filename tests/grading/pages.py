"""Opens a report in a real browser, and prints it."""

import contextlib
import itertools
import shutil
import subprocess
from xml.etree import ElementTree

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


def printed(page):
    """The text, the same on A4 and on Letter. Fails if a word leaves the margins or covers another."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    texts, margin_pt = [], 11 * 72 / 25.4
    for paper in "A4", "Letter":
        read = subprocess.run(
            ["pdftotext", "-bbox", "-", "-"], input=page.pdf(format=paper), capture_output=True
        )
        words = []
        for sheet in ElementTree.fromstring(read.stdout).iterfind(".//{*}page"):
            boxes = [
                (one.text, *(float(one.get(k)) for k in ("xMin", "xMax", "yMin", "yMax"))) for one in sheet
            ]
            for text, left, right, *_ in boxes:
                assert margin_pt < left <= right < float(sheet.get("width")) - margin_pt, (paper, text)
            for a, b in itertools.combinations(boxes, 2):
                across, down = (min(a[k + 1], b[k + 1]) - max(a[k], b[k]) for k in (1, 3))
                assert across < 4 or down < 5 or a[0] == b[0], (paper, a, b)  # an outline repeats it
            words += [text for text, *_ in boxes]
        texts.append(words)
    assert set(texts[0]) == set(texts[1])
    return " ".join(texts[0])

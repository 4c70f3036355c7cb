"""Opens a page in Chromium with no network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.conftest import unavailable


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        unavailable("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(path, width=1200):
    """On leaving, checks that the page fits, raised no error and asked for nothing outside itself."""
    with chromium() as browser:
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert errors == []
        assert [url for url in requests if not url.startswith(("file:", "data:", "blob:"))] == []

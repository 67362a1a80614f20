"""Headless Chromium, which fails a test on any console error or network request."""

import os
import shutil
from contextlib import contextmanager

import pytest

LAPTOP, PHONE = {"width": 1366, "height": 850}, {"width": 390, "height": 844}
_QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        reason = "there is no `chromium` on the PATH, and $CHROMIUM names none"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, path, viewport=LAPTOP):
    """The page at `path`, in a profile of its own."""
    faults = []

    def note_request(request):
        if request.url.partition("#")[0] != path.as_uri() and not request.url.startswith(
            ("data:", "blob:")
        ):
            faults.append(f"requested {request.url}")

    with browser.new_context(viewport=viewport, offline=True) as context:
        page = context.new_page()
        page.on("request", note_request)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda m: m.type in ("error", "warning") and faults.append(m.text))
        page.goto(path.as_uri())
        yield page
    assert not faults, faults


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")

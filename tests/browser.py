"""Headless Chromium, which fails a test on any console error or network request."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest

LAPTOP, PHONE = {"width": 1366, "height": 850}, {"width": 390, "height": 844}
_QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


def find_browser(variable, *names):
    """The program that an environment variable names, or the first of `names` on the PATH."""
    program = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    if not program:
        reason = f"there is no `{names[0]}` on the PATH, and ${variable} names none"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return program


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = find_browser("CHROMIUM", "chromium")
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
        is_the_page = re.split("[?#]", request.url)[0] == path.as_uri()
        if not is_the_page and not request.url.startswith(("data:", "blob:")):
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

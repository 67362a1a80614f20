"""Headless Firefox through Selenium, since Playwright drives only its own build of it."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from tests.browser import find_browser


@contextmanager
def firefox(downloads):
    """A driver that saves files in `downloads`. A script's error fails the test."""
    from selenium import webdriver

    # Given both programs, Selenium never starts its Manager, which downloads and sends statistics.
    options = webdriver.FirefoxOptions()
    options.binary_location = find_browser("FIREFOX", "firefox-esr", "firefox")
    service = webdriver.FirefoxService(find_browser("GECKODRIVER", "geckodriver"))
    options.add_argument("--headless")
    options.enable_bidi = True
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("network.dns.disabled", True)  # so that Firefox calls nobody
    errors = []
    offline = patch.dict(os.environ, SE_OFFLINE="true", SE_AVOID_STATS="true")
    with offline, webdriver.Firefox(options, service) as driver:
        driver.script.add_javascript_error_handler(errors.append)
        yield driver
    assert not errors, errors

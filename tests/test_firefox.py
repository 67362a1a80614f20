"""Smoke tests of both pages in Firefox. The detailed tests run in Chromium."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser import LAPTOP, PHONE
from tests.firefox import firefox
from tests.report.project import make_corpus, write_report
from tests.report.test_page import RUNS, SHOWN, in_a_project  # noqa: F401
from tests.study.rating import report
from tests.study.studies import new_study, real_stories, write_real

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox")


@pytest.fixture(scope="module")
def driver(downloads):
    with firefox(downloads) as started:
        yield started


def visit(driver, page, screen):
    driver.browsing_context.set_viewport(context=driver.current_window_handle, viewport=screen)
    driver.get(page.as_uri())


def element(driver, selector):
    return driver.find_element(By.CSS_SELECTOR, selector)


def press(driver, *keys):
    ActionChains(driver).send_keys(*keys).perform()


def fits_its_width(driver):
    return driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(("kind", "screen"), [("pairwise", PHONE), ("errors", LAPTOP)])
def test_a_whole_study(driver, downloads, tmp_path, real_data, kind, screen):
    vwp, wait = real_data / "vwp", WebDriverWait(driver, 60, poll_frequency=0.1)
    files = write_real(tmp_path, real_stories(vwp), ["gpt4o"], ["2926", "12423"])
    page, key_file, key = new_study(tmp_path, vwp, files, kind, human=True)
    visit(driver, page, screen)
    press(driver, "r1", Keys.ENTER)
    for number in key.items:
        press(driver, *(["258"] if kind == "pairwise" else [Keys.DOWN, "3"]))
        if number == "1":
            driver.refresh()  # the answers outlast a reload
        assert fits_its_width(driver)
        driver.execute_script("scrollTo(0, document.body.scrollHeight)")
        wait.until(lambda _: "More below" not in element(driver, "#next").text)
        element(driver, "#next").click()
    assert element(driver, "#end-title").text == "All rated. Thank you!"
    element(driver, "#end-save").click()
    saved = downloads / f"ratings-{key.study}-1-r1.json"
    wait.until(lambda _: saved.exists() and saved.read_bytes().endswith(b"}\n"))
    findings = report(key_file, saved)
    if kind == "pairwise":
        assert [(row["votes"], row["tie"]) for row in findings["wins"]] == [(2, 100)] * 3
    else:
        assert [(row["wrong"], row["total"]) for row in findings["errors"]] == [(2, 2)] * 2


def test_the_report_shows_scores_and_searches_stories(driver, tmp_path):
    page, scores = write_report(tmp_path, make_corpus(tmp_path, SHOWN), RUNS)
    visit(driver, page, LAPTOP)
    assert f"{scores['systems']['first']['cm']['value']:.2f}" in element(driver, "#scores").text
    assert len(driver.find_elements(By.CSS_SELECTOR, "#list h3")) == len(SHOWN)
    element(driver, "#search").send_keys("qqq")
    assert element(driver, "#count").text == "No sequence matches."
    assert fits_its_width(driver)

"""Smoke tests of both pages in Firefox. The detailed tests run in Chromium."""

import time

import pytest

from tests.browser import LAPTOP, PHONE, fits_its_width
from tests.firefox import firefox
from tests.report.project import make_corpus, write_report
from tests.report.test_page import RUNS, SHOWN, in_a_project  # noqa: F401
from tests.study.rating import report
from tests.study.studies import new_study, real_stories, write_real


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox")


@pytest.fixture(scope="module")
def tab(downloads):
    with firefox(downloads) as opened:
        yield opened


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize(("kind", "screen"), [("pairwise", PHONE), ("errors", LAPTOP)])
def test_a_whole_study(tab, downloads, tmp_path, real_data, kind, screen):
    vwp = real_data / "vwp"
    files = write_real(tmp_path, real_stories(vwp), ["gpt4o"], ["2926", "12423"])
    page, key_file, key = new_study(tmp_path, vwp, files, kind, human=True)
    tab.open(page, screen)
    tab.press("r", "1", "Enter")
    for number in key.items:
        tab.press(*(["2", "5", "8"] if kind == "pairwise" else ["ArrowDown", "3"]))
        if number == "1":
            tab.open(page, screen)  # the answers outlast a reload
        assert fits_its_width(tab)
        tab.evaluate("scrollTo(0, document.body.scrollHeight) ?? null")
        wait_for(lambda: "More below" not in tab.text("#next"))
        tab.click("#next")
    assert tab.text("#end-title") == "All rated. Thank you!"
    tab.click("#end-save")
    saved = downloads / f"ratings-{key.study}-1-r1.json"
    wait_for(lambda: saved.exists() and saved.read_bytes().endswith(b"}\n"))
    found = report(key_file, saved)
    if kind == "pairwise":
        assert [(row["votes"], row["tie"]) for row in found["wins"]] == [(2, 100)] * 3
    else:
        assert [(row["wrong"], row["total"]) for row in found["errors"]] == [(2, 2)] * 2


def test_the_report_shows_scores_and_searches_stories(tab, tmp_path):
    page, scores = write_report(tmp_path, make_corpus(tmp_path, SHOWN), RUNS)
    tab.open(page, LAPTOP)
    assert f"{scores['systems']['first']['cm']['value']:.1f}" in tab.text("#scores")
    assert tab.evaluate("document.querySelectorAll('#list h3').length") == len(SHOWN)
    tab.click("#search")
    tab.press(*"qqq")
    assert tab.text("#count") == "No sequence matches."
    assert fits_its_width(tab)

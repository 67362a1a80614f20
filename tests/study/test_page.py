import json

import pytest

from tests.browser import LAPTOP, PHONE, fits_its_width, opened
from tests.study.rating import press, pressed, report, save, sign_in
from tests.study.studies import CRITERIA, marks, new_study, votes, write_system

NO_STORAGE = """for (const name of ["localStorage", "sessionStorage"])
    Object.defineProperty(window, name, {get() { throw new DOMException("", "SecurityError"); }})"""
FULL_STORAGE = (
    "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); }"
)


def test_a_pairwise_study_is_filled_in_reloaded_saved_and_reported(
    browser, tmp_path, data, systems
):
    path, key_file, _ = new_study(tmp_path, data, systems)
    with opened(browser, path) as page:
        sign_in(page, "r1")
        for number in range(1, 5):
            swims = "A" if "swam" in page.locator(".passage.a").first.inner_text() else "B"
            page.get_by_label(f"Relevance: {swims}").click()
            press(page, "5 Enter")  # one question is still open
            page.reload()
            assert page.inner_text("#place") == f"Item {number}"
            assert pressed(page) == [f"Relevance: {swims}", "Coherence: Tie"]
            page.get_by_label("Expressiveness: A").click()
            press(page, "Enter")
        assert page.inner_text("#rated") == "4 of 4 rated"
        save(page, tmp_path / "r1.json", "#end-save")
    wins = report(key_file, tmp_path / "r1.json")["wins"]
    assert wins[0]["system"] == "zebra_model"
    assert [(w["win"], w["tie"], w["loss"]) for w in wins] == [
        (0, 0, 100),
        (0, 100, 0),
        (50, 0, 50),
    ]


def test_an_error_study_is_filled_in_reloaded_saved_and_reported(browser, tmp_path, data, systems):
    path, key_file, key = new_study(tmp_path, data, systems, "errors", size=2)
    with opened(browser, path) as page:
        sign_in(page, "r1")
        press(page, "1 2 2 ArrowDown ArrowDown 1")
        page.get_by_label("Passage 2: Wrong").click()
        page.reload()
        assert pressed(page) == ["Passage 1: Too few", "Passage 2: Wrong", "Passage 3: Too few"]
        page.click("#next")
        page.dblclick("#next")  # finishes item 2, and not the unseen item 3
        press(page, "2 ArrowRight ArrowRight")
        assert page.inner_text("#end-title") == "2 left to rate"
        saved = save(page, tmp_path / "r1.json")
    assert saved["ratings"] == {"1": marks([1, 3], wrong=[2]), "2": marks(), "3": marks([], [1])}
    assert saved["unfinished"] == ["3"]
    counts = {row["system"]: row for row in report(key_file, tmp_path / "r1.json")["errors"]}
    marked = counts[key.items["1"].systems[0]]
    assert (marked["too_few"], marked["too_many"], marked["wrong"]) == (2, 0, 1)


def test_two_raters_share_a_browser(browser, tmp_path, data, systems):
    path, _, _ = new_study(tmp_path, data, systems)
    with opened(browser, path) as page:
        sign_in(page, "r1")
        press(page, "1 4 7 Enter")
        page.click("#leave")
        sign_in(page, "r2")
        assert (page.inner_text("#place"), pressed(page)) == ("Item 1", [])
        press(page, "3 6 9")
        assert save(page, tmp_path / "r2.json")["ratings"] == votes("B")
        tab = page.context.new_page()
        tab.goto(path.as_uri())
        sign_in(tab, " R1 ")
        tab.click("#take")
        assert tab.inner_text("#place") == "Item 2"
        assert save(tab, tmp_path / "r1.json")["ratings"] == votes("A")


@pytest.mark.parametrize("fault", [NO_STORAGE, FULL_STORAGE], ids=["blocked", "full"])
def test_without_storage_the_saved_file_carries_the_work_on(
    browser, tmp_path, data, systems, fault
):
    path, _, _ = new_study(tmp_path, data, systems)
    with opened(browser, path) as page:
        page.add_init_script(fault)
        page.reload()
        assert page.is_visible("#no-storage")
        sign_in(page, "r1")
        press(page, "1 4 7 Enter 2")
        saved = save(page, tmp_path / "r1.json")
        assert saved["ratings"] == votes("A") | {"2": {CRITERIA[0]: "tie"}}
        page.reload()
        for change, message in [
            ({"study": "x"}, "belongs to another study"),
            ({"ratings": votes("C")}, "is damaged"),
            ({"batch": 2}, "belongs to another page"),
            ({"ratings": None}, "holds no ratings"),
        ]:
            (bad := tmp_path / f"{len(message)}.json").write_text(json.dumps(saved | change))
            page.set_input_files("#file", bad)
            page.get_by_text(f"{bad.name} {message}").wait_for()
        page.set_input_files("#file", tmp_path / "r1.json")
        page.get_by_text("1 of 4 rated").wait_for()
        assert pressed(page) == ["Relevance: Tie"]


@pytest.mark.parametrize(
    ("kind", "viewport"), [("pairwise", PHONE), ("errors", PHONE), ("errors", LAPTOP)]
)
def test_markup_stays_text_and_the_page_fits(browser, tmp_path, data, kind, viewport):
    story = [
        "</script><script>alert(1)</script><!--",
        "<img src=x> =cmd() _&% {{ 7*7 }}",
        "w" * 300,
    ]
    path, _, _ = new_study(tmp_path, data, [write_system(tmp_path, n, story) for n in "ab"], kind)
    with opened(browser, path, viewport) as page:
        assert fits_its_width(page)
        sign_in(page, name := "<img src=x></script>=cmd()_&%")
        shown = page.inner_text("#item").replace(" ", "").lower()
        assert all(passage.replace(" ", "") in shown for passage in story)
        assert page.text_content("#leave") == f"Rater: {name}"
        assert save(page, tmp_path / "r.json")["rater"] == name
        assert fits_its_width(page)
        page.get_by_alt_text("Picture 2").click()
        assert page.is_visible("#zoom img")

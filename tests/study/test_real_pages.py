"""The rating page on real VWP stories, on a small laptop and a small phone."""

import re

import pytest

from tests.browser import fits_its_width, opened
from tests.study.rating import finish, load, press, pressed, report, save, sign_in
from tests.study.studies import marks, new_study, study, votes, write_real
from vstory.study.page import Wording

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
NOON = 1_800_000_000


@pytest.fixture
def make(tmp_path, vwp, written):
    def make(kind, ids=("2926", "11719"), systems=("anonymised",), **options):
        files = write_real(tmp_path, written, systems, ids)
        return new_study(tmp_path, vwp, files, kind, human=True, **options)

    return make


def go_to(page, key, system):
    number = next(int(n) for n, item in key.items.items() if system in item.systems)
    press(page, "ArrowLeft " * len(key.items) + "ArrowRight " * (number - 1))


def test_stories_are_shown_as_written_beside_a_placeholder_system(browser, make, written):
    path, _, key = make("pairwise", ["11719"])
    side = "ab"[key.items["1"].systems.index("human")]
    with opened(browser, path, LAPTOP) as page:
        sign_in(page, "r1")
        assert page.locator(f".passage.{side}").all_inner_texts() == written["human"]["11719"]
        assert "[" not in page.inner_text("#item")


def test_one_writers_stray_capital_stays_in_their_own_story(browser, make):
    path, _, key = make("pairwise", ["11541"])
    with opened(browser, path, LAPTOP) as page:
        sign_in(page, "r1")
        shown = {
            system: " ".join(page.locator(f".passage.{side}").all_inner_texts())
            for system, side in zip(key.items["1"].systems, "ab", strict=True)
        }
    assert "to Interrupt" in shown["human"]
    assert "to interrupt" in shown["anonymised"]


def test_a_title_that_names_the_systems_is_warned_of(tmp_path, vwp, written, caplog):
    files = write_real(tmp_path, written, ["qwen3vl", "llama4scout", "gpt4o"], ["2926"])
    options = ["--title", "Qwen vs Llama", "--page", tmp_path / "study.html"]
    study("new", *files, "--data", vwp, *options)
    assert "warning: your own text on the page names qwen3vl, llama4scout." in caplog.messages


def test_a_correction_on_the_phone_wins_on_the_laptop_and_an_old_file_undoes_nothing(
    browser, tmp_path, make
):
    path, _, _ = make("pairwise")
    with opened(browser, path, LAPTOP) as laptop, opened(browser, path, PHONE) as phone:
        laptop.clock.set_fixed_time(NOON)
        phone.clock.set_fixed_time(NOON - 3600)  # its clock is behind
        sign_in(laptop, "r1")
        press(laptop, "1 4 7")
        save(laptop, tmp_path / "old.json")
        load(phone, tmp_path / "old.json")
        phone.click("#back")
        phone.get_by_label("Relevance: B").click()
        save(phone, tmp_path / "new.json")
        press(laptop, "5")
        said = load(laptop, tmp_path / "new.json")
        assert "replaced 1 older answer" in said
        assert "1 newer answer, which it kept" in said
        assert "2 newer answers, which it kept" in load(laptop, tmp_path / "old.json")
        assert save(laptop, tmp_path / "r1.json")["ratings"] == {
            "1": {"relevance": "B", "coherence": "tie", "expressiveness": "A"}
        }


def test_marks_are_saved_before_done_and_carried_on(browser, tmp_path, make):
    path, _, _ = make("errors")
    with opened(browser, path, LAPTOP) as page, opened(browser, path, LAPTOP) as other:
        sign_in(page, "r1")
        press(page, "ArrowDown 3")
        saved = save(page, tmp_path / "r1.json")
        assert (saved["ratings"], saved["unfinished"]) == ({"1": marks(wrong=[2])}, ["1"])
        assert re.match(r"Saved\. .*r1\.json.* item 1 count once", page.inner_text("#notice"))
        load(other, tmp_path / "r1.json")
        assert (other.inner_text("#place"), pressed(other)) == ("Item 1", ["Passage 2: Wrong"])
        finish(other)
        assert save(other, tmp_path / "done.json")["unfinished"] == []
        load(page, tmp_path / "done.json")
        load(page, tmp_path / "r1.json")
        assert page.inner_text("#rated") == "1 of 4 rated"


def test_a_double_press_rates_nothing_unread(browser, tmp_path, make):
    path, _, _ = make("errors")
    with opened(browser, path, LAPTOP) as page:
        page.clock.set_fixed_time(NOON)
        page.fill("#name", "r1")
        press(page, "Enter Enter")
        assert page.inner_text("#rated") == "0 of 4 rated"
        page.clock.set_fixed_time(NOON + 5)
        press(page, "Enter Enter")
        assert page.inner_text("#rated") == "1 of 4 rated"
        page.click("#leave")
        page.get_by_role("button", name="Start").dblclick()
        assert (page.inner_text("#place"), pressed(page)) == ("Item 2", [])
        assert page.is_hidden("#zoom")


def test_enter_marks_a_focused_button_but_never_undoes_it(browser, tmp_path, make):
    path, _, _ = make("errors")
    with opened(browser, path, LAPTOP) as page:
        sign_in(page, "r1")
        press(page, "Tab")
        page.get_by_label("Passage 2: Too few").focus()
        press(page, "Enter Enter")
        assert page.inner_text("#place") == "Item 2"
        assert save(page, tmp_path / "r1.json")["ratings"] == {"1": marks([2])}


def test_enter_keeps_a_keys_answer_and_headings_and_instructions_stay_at_hand(browser, make):
    path, _, _ = make("pairwise", ["8551"])
    with opened(browser, path, LAPTOP) as page:
        sign_in(page, "r1")
        page.get_by_label("Relevance: A").focus()
        press(page, "Tab")
        assert page.get_attribute(":focus", "aria-label") == "Relevance: Tie"
        press(page, "3 Enter")
        assert pressed(page) == ["Relevance: B"]
        for screen in (LAPTOP, PHONE):
            page.set_viewport_size(screen)
            page.evaluate("scrollTo(0, 150)")
            button = page.get_by_role("button", name="Instructions").bounding_box()
            page.mouse.click(button["x"] + 9, button["y"] + 9)  # `click` would scroll first
            assert "Read both stories" in page.locator("#help:visible").inner_text()
            press(page, "1")  # no key rates behind the instructions
            page.click("#close-help")
            assert pressed(page) == ["Relevance: B"]
            header, heads = (page.locator(part).bounding_box() for part in ("header", ".heads"))
            assert page.evaluate("scrollY") == 150
            assert heads["y"] == pytest.approx(header["height"], abs=1)


@pytest.mark.parametrize(
    ("kind", "sequence", "fits"),
    [("errors", "12423", True), ("errors", "8551", False), ("pairwise", "12423", False)],
)
def test_no_item_is_left_before_its_last_passage_was_in_view(browser, make, kind, sequence, fits):
    path, _, _ = make(kind, [sequence])
    with opened(browser, path, LAPTOP) as page:

        def is_in_view():
            row, footer = (page.locator(part).last.bounding_box() for part in (".row", "footer"))
            return row["y"] + row["height"] <= footer["y"]

        sign_in(page, "r1")
        press(page, "1 4 7")
        assert is_in_view() == fits == ("More below" not in page.inner_text("#next"))
        if not fits:
            press(page, "Enter")
            assert page.inner_text("#place").startswith("Item 1")
            assert is_in_view()
        page.click("#next")
        assert page.inner_text("#rated").startswith("1 of")


def test_errors_has_an_example_portraits_and_a_row_per_picture_for_every_system(
    browser, make, written
):
    path, _, key = make("errors", ["12423"], ["llama4scout"])
    assert len(written["llama4scout"]["12423"]) != 6
    with opened(browser, path, LAPTOP) as page:
        assert "Too few. Tom is there" in page.inner_text(".example")
        sign_in(page, "r1")
        for system in key.systems:
            go_to(page, key, system)
            assert page.locator(".portrait").all_inner_texts() == ["Jeff", "Hailee", "Matt"]
            assert page.locator(".row .picture").count() == page.locator(".choices").count() == 6
            assert page.locator("#item .passage").all_inner_texts() == written[system]["12423"]
            assert page.locator(".row .passage").count() == (6 if system == "human" else 0)
        page.get_by_alt_text("Matt").click()
        assert page.is_visible("#zoom img")


def test_a_name_in_use_opens_only_once_it_is_confirmed(browser, make):
    path, _, _ = make("pairwise")
    with opened(browser, path, LAPTOP) as page:
        sign_in(page, "r1")
        press(page, "1 4 7")
        tab = page.context.new_page()
        tab.goto(path.as_uri())
        sign_in(tab, " R1 ")
        press(tab, "Enter")
        assert "“R1” has worked on 1 item" in tab.inner_text("#taken")
        assert tab.is_hidden("#rating")
        tab.click("#take")
        assert tab.inner_text("#place") == "Item 2"


@pytest.mark.parametrize("kind", ["pairwise", "errors"])
def test_no_screen_scrolls_sideways_on_a_small_phone(browser, tmp_path, make, kind):
    path, _, key = make(kind, ["2926", "12423"], ["llama4scout"], wording=Wording("w" * 60))
    with opened(browser, path, PHONE) as page:
        assert fits_its_width(page)
        sign_in(page, "5f8a1c2d3e4b5a6978877665")
        for _ in range(len(key.items) + 1):
            press(page, "1 2 3")
            save(page, tmp_path / "r.json")
            assert fits_its_width(page)
            press(page, "ArrowRight")


def test_a_crowd_worker_goes_from_the_address_to_the_completion_code(browser, tmp_path, make):
    wording = Wording("Our <b>study</b>", "Read <i>both</i>.", "You may quit.", "C0DE")
    options = {"batch_size": 1, "raters_per_item": 1, "attention_checks": 1, "wording": wording}
    first, key_file, _ = make("pairwise", **options)
    with opened(browser, first.with_stem("study-2"), LAPTOP) as page:
        page.clock.set_fixed_time(NOON)
        address = page.url
        for unfilled in ("PROLIFIC_PID={{%PROLIFIC_PID%}}", "workerId=${workerId}"):
            page.goto(f"{address}?{unfilled}")
            assert (page.input_value("#name"), page.is_editable("#name")) == ("", True)
        page.goto(f"{address}?PROLIFIC_PID=5f8a&STUDY_ID=9")
        assert page.title() == page.inner_text("h1") == wording.title
        assert page.locator(".own").all_inner_texts() == [wording.instructions, wording.consent]
        assert "tell you what to answer" in page.inner_text("#welcome")
        assert not page.is_editable("#name")
        press(page, "Enter")
        assert page.is_hidden("#rating")
        page.check("#consent")
        press(page, "Enter")
        page.clock.set_fixed_time(NOON + 12)
        press(page, "1 4 7")
        finish(page)
        for vote, question in re.findall(r"(A|B|Tie) for (\w+)", page.inner_text("#item")):
            page.get_by_label(f"{question}: {vote}").click()
        finish(page)
        assert page.is_hidden("#code")
        saved = save(page, tmp_path / "r.json", "#end-save")
        page.reload()
        assert page.locator("#code:visible").inner_text() == "Your completion code: C0DE"
        assert page.is_hidden("#outdated")
        save(page, tmp_path / "again.json", "#end-save")
        press(page, "ArrowLeft ArrowLeft 2 ArrowRight ArrowRight")
        page.reload()
        assert "lacks your later changes" in page.locator("#outdated:visible").inner_text()
        assert page.is_hidden("#code")
    assert (saved["ratings"]["3"], saved["consent"][:10]) == (votes("A")["1"], "2027-01-15")
    found = report(key_file, tmp_path / "r.json", tmp_path / "again.json")
    assert [list(row.values()) for row in found["raters"]] == [["5f8a", 1, 1, 12, 1, 0]]
    assert [row["missing"] for row in found["batches"]] == [1, 0]

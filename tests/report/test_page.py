"""The report in a browser. `opened` fails on any console error or network request."""

import csv
import re
from pathlib import Path

import pytest

from tests.browser import LAPTOP, PHONE, fits_its_width, opened
from tests.builders import smooth_picture
from tests.report.project import make_corpus, write_report
from vstory.core import paths
from vstory.data.appearances import write_appearances
from vstory.report import gathering as reporting
from vstory.report.embedding import story_page
from vstory.report.panels import Insight, Panel, write_panels
from vstory.scoring import runs as scoring
from vstory.scoring.predictions import Entry
from vstory.scoring.tables import MARK
from vstory.training.history import Point

SHOWN = dict.fromkeys("abc", ("0", "01", "1"))
RIGHT = ["[male0] woke .", "he met [female0] .", "she left ."]
SWAPPED = ["[male0] woke .", "he met [female0] .", "he left the harbour ."]
SILENT = ["it rained .", "it rained .", "it rained ."]
RUNS = {
    "first": {"a": RIGHT, "b": SWAPPED, "c": SILENT},
    "second": {"a": SWAPPED, "b": SWAPPED, "c": [*RIGHT[:2], "she saw [male1] ."]},
}
INSIGHTS = {
    "first": Insight(
        "a", [[1, 0.25], [0.5, 1], [0, 0]], [(0, [0, 8, 24, 64]), (1, [48, 8, 72, 64])]
    ),
    "second": Insight("b", attention=[[("one", [1, 0, 0, 0])], [("two", [0, 1, 0, 0])] * 2, []]),
}


@pytest.fixture(autouse=True)
def in_a_project(monkeypatch, tmp_path):
    monkeypatch.setattr(scoring, "ALL", tuple(name for name in scoring.ALL if name != "meteor"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(tmp_path):
    write_panels(paths.PROBE_PANEL, [Panel("Character features", ["a", "b"], [["body", "1.5"]])])
    return write_report(tmp_path, make_corpus(tmp_path, SHOWN), RUNS, INSIGHTS, [paths.PROBE_PANEL])


def listed(page):
    return "".join(page.locator("#list h3").all_inner_texts())


def test_the_table_has_intervals_tests_controls_and_its_signature(browser, tmp_path):
    runs = {run: told | {key * 2: told[key] for key in told} for run, told in RUNS.items()}
    corpus = make_corpus(tmp_path, dict.fromkeys(runs["first"], SHOWN["a"]))  # six films
    path, scores = write_report(tmp_path, corpus, runs)
    cm, gap = scores["systems"]["first"]["cm"], scores["tests"]["second"]["first"]["cm"]
    with opened(browser, path) as page:
        assert "Synthetic data" in page.inner_text("header")
        assert page.inner_text("#signature") == scores["signature"]
        assert page.locator("#scores .name").all_inner_texts() == list(scores["systems"])
        page.select_option("#baseline", label="second")
        column = page.locator("#scores thead th").all_inner_texts().index("CM‡") - 1
        cell = page.locator("#scores .run").first.locator("td").nth(column)
        value, interval, difference, p = cell.inner_text().split("\n")
        assert re.fullmatch(f"{cm['value']:.2f}{MARK}[wcsen]+", value)
        assert interval == f"{cm['low']:.1f}\N{EN DASH}{cm['high']:.1f}"
        assert difference == f"{-gap['value']:+.2f}"
        assert p == f"p = {gap['p']:.3f}".replace(" 0.", " .")


def test_stories_are_sorted_and_searched(browser, report):
    with opened(browser, report[0]) as page:
        assert listed(page) == "abc"
        page.select_option("#sort", "worst")
        assert listed(page) == "cba"
        page.select_option("#sort", "gap")
        assert listed(page) == "cab"
        page.fill("#search", "HE left the")  # across the end of a mention
        assert listed(page) == "ab"
        assert page.locator("mark").all_inner_texts()[:2] == ["he", " left the"]
        page.get_by_label("second", exact=True).uncheck()
        assert listed(page) == "b"
        page.fill("#search", "(.*")
        assert page.inner_text("#count") == "No sequence matches."


def test_mentions_have_their_characters_colour_and_errors_are_marked(browser, report):
    def marks(sequence, frame, run):
        column = page.locator("article").nth(sequence).locator(".column").nth(frame)
        spans = column.locator(".passage").nth(run).locator(".mention, .missing").all()
        return [(span.inner_text(), span.get_attribute("class")) for span in spans]

    with opened(browser, report[0]) as page:
        assert marks(0, 2, 0) == [("she", "mention")]
        assert marks(0, 2, 1) == [("he", "mention absent"), ("no Ann", "missing")]
        assert marks(2, 2, 1) == [("she", "mention"), ("[male1]", "mention invented")]
        both = page.locator(".column").nth(1)
        boxes = [
            b.evaluate("e => e.style.getPropertyValue('--colour')")
            for b in both.locator(".box").all()
        ]
        mentions = both.locator(".passage").first.locator(".mention").all()
        assert len(set(boxes)) == 2
        assert all(c in m.get_attribute("style") for c, m in zip(boxes, mentions, strict=True))
        frame, box = (both.locator(name).last.bounding_box() for name in (".frame", ".box"))
        assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(0.5, abs=0.01)
        assert (
            page.eval_on_selector_all("#list img", "all => all.map(i => i.naturalWidth)")
            == [96] * 9
        )
        cms = [
            float(text) for text in page.locator(".totals span:first-of-type b").all_inner_texts()
        ]
        assert sum(cms) / 3 == pytest.approx(report[1]["systems"]["first"]["cm"]["value"], abs=0.5)


def test_placeholders_are_marked_by_the_names_that_their_run_gave_them(browser, tmp_path):
    corpus, runs = make_corpus(tmp_path, SHOWN), {"only": dict.fromkeys(SHOWN, RIGHT)}
    path, _ = write_report(tmp_path, corpus, runs, names={"[male0]": "Ann", "[female0]": "Tom"})
    with opened(browser, path) as page:
        card = page.locator("article").first
        assert card.locator(".absent").all_inner_texts() == ["[male0]", "she"]
        assert "It matches “Ann” with Tom, “Tom” with Ann." in card.locator(".names").inner_text()


def test_they_is_the_last_two_people_and_is_marked_where_it_loses_a_point(browser, tmp_path):
    apart = ["[male0] woke .", "[female0] came .", "they left ."]
    runs = {"only": {"a": apart, "b": apart, "c": ["[male0] woke .", "they met .", ""]}}
    shown = {"a": ("0", "1", "01"), "b": ("0", "1", "1"), "c": ("0", "0", "")}
    with opened(browser, write_report(tmp_path, make_corpus(tmp_path, shown), runs)[0]) as page:
        right, partly, unplaced = page.locator("article").all()
        assert right.locator(".passage:nth-child(2) :is(.absent, .missing, .included)").count() == 0
        assert "only 100.00" in right.locator(".totals").inner_text()
        assert partly.locator(".included").all_inner_texts() == ["Tom is not in this frame"]
        assert unplaced.locator(".unplaced").all_inner_texts() == ["they"]


def test_a_models_similarities_and_attention_are_drawn(browser, report):
    veil = "c => [...c.getContext('2d').getImageData(0, 0, 2, 2).data].filter((_, n) => n % 4 == 3)"
    with opened(browser, report[0]) as page:
        assert "body\t1.5" in page.inner_text("#analyses")
        assert page.locator(".matrix td").all_inner_texts()[:3] == ["1.000", "0.250", "0.500"]
        page.click(".choices button:nth-child(2)")
        assert page.locator(".words figcaption").all_inner_texts() == ["two", "two"]
        assert [bool(dark) for dark in page.locator("canvas").first.evaluate(veil)] == [1, 0, 1, 1]


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_it_fits_the_screen(browser, report, screen):
    with opened(browser, report[0], screen) as page:
        assert fits_its_width(page)


def test_the_same_results_give_the_same_page(tmp_path):
    corpus = make_corpus(tmp_path, SHOWN)
    assert len({write_report(tmp_path, corpus, RUNS)[0].read_bytes() for _ in range(2)}) == 1


@pytest.mark.parametrize("group", ["sequence", "source"])
def test_without_labels_stories_sort_by_a_text_metric(browser, tmp_path, group):
    runs = {"only": {"a": ["it was day a ."] * 3, "b": RIGHT, "c": SILENT}}
    path, _ = write_report(tmp_path, make_corpus(tmp_path, SHOWN, source=None), runs, group=group)
    with opened(browser, path) as page:
        assert (
            page.locator("#synthetic, #list .absent, #list .invented, #list .missing, .box").count()
            == 0
        )
        assert page.locator("#list .mention").count() == 4
        page.select_option("#sort", "worst")
        page.select_option("#metric", "rouge_l")
        assert listed(page) == "bca"


def test_markup_and_formulas_stay_text(browser, tmp_path):
    markup = (
        "</script><script>window.ran = 1</script><!-- \u2028 <img src=x onerror=window.ran=1> _&%"
    )
    formula = "=cmd()_&%<b>"
    corpus = make_corpus(tmp_path, {markup: ("0", "1"), "b": ("0", "1")}, (markup, formula), markup)
    write_panels(paths.PROBE_PANEL, [Panel(markup, [markup], [[markup]], [markup])])
    runs = {formula: dict.fromkeys((markup, "b"), (markup, formula))}
    about = {"data_set": markup, "commit": markup, "settings": {formula: {markup: markup}}}
    path, _ = write_report(tmp_path, corpus, runs, panels=[paths.PROBE_PANEL], about=about)
    with opened(browser, path) as page:
        assert page.evaluate("window.ran") is None
        assert page.locator("main script, main b:not(.totals b, .intro b), img[src=x]").count() == 0
        for part in (
            ".passage",
            ".character",
            "#list h3",
            "#analyses summary",
            "#analyses td",
            "#origin",
            "#settings td",
        ):
            assert markup in page.locator(part).first.text_content()
        assert page.locator("#scores .name").first.inner_text() == formula
    rows = csv.DictReader(Path("results/table.csv").read_text().split("\n"))
    assert next(rows)["system"] == f"'{formula}"
    assert r"=cmd()\_\&\%\textless{}b\textgreater{} &" in Path("results/table.tex").read_text()


def test_a_long_page_zips_its_data(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "_MOST_UNZIPPED", 100)
    runs = {"only": dict.fromkeys(SHOWN, ("Zoë woke.", *RIGHT[1:]))}
    path, _ = write_report(tmp_path, make_corpus(tmp_path, SHOWN), runs)
    assert "woke" not in path.read_text("utf-8")
    with opened(browser, path) as page:
        assert page.inner_text("#list .text") == "Zoë woke."


def test_a_fall_in_validation_loss_fills_its_chart_and_the_kept_step_is_named(browser, tmp_path):
    """The first phase has no text, and the first training loss is far above the rest."""

    def training(run):
        validations = [Point(10, "images", {"loss": 1}, {"loss": 0.1, "coherence": 0.1})]
        for step, xent in ((20, 2.5), (30, 1.7), (40, 1.8)):
            losses = {"loss": xent + 1 / step, "xent": xent, "coherence": 1 / step}
            validations.append(Point(step, "story", losses, losses | {"ranking": 0.8}))
        return [Point(11, "story", {"loss": 30, "xent": 30}, {}), *validations], validations

    path, _ = write_report(tmp_path, make_corpus(tmp_path, SHOWN), RUNS, training=training)
    with opened(browser, path) as page:
        cells = page.locator("#training tbody tr").first.locator("td").all_inner_texts()
        assert cells == ["0", "cross-entropy", "2.500", "1.700", "1.800", "-32.0%", "30 of 40"]
        overlaid = page.locator("figure", has_text="All runs: validation cross-entropy")
        assert overlaid.locator(".character").all_inner_texts() == ["first", "second"]
        chart = page.locator("figure", has_text="first: cross-entropy").locator("svg")
        high, low = (chart.get_by_text(text).bounding_box()["y"] for text in ("2.500", "1.700"))
        assert low - high > chart.bounding_box()["height"] / 2
        for part in ("tr", "figcaption"):
            ranking = page.locator(f"#training {part}", has_text="ranking accuracy").first
            assert "higher is better; chance is 0.5" in ranking.inner_text()


def test_settings_show_where_runs_differ(browser, tmp_path):
    settings = {
        "first": {"gpt": {"layers": 2, "model": "gpt2"}, "stores": ["global"]},
        "second": {"gpt": {"layers": None, "model": "gpt2"}},
    }
    about = {"settings": settings, "data_set": "films", "commit": "abc1234"}
    path, _ = write_report(tmp_path, make_corpus(tmp_path, SHOWN), RUNS, about=about)
    with opened(browser, path) as page:
        rows = page.locator("#settings tbody tr").all_inner_texts()
        assert rows == ["gpt.layers\t2\tnull", "gpt.model\tgpt2\tgpt2", 'stores\t["global"]\t']
        assert page.locator(".differs th").all_inner_texts() == ["gpt.layers"]
        assert all(text in page.inner_text("header") for text in ("films", "abc1234"))


def test_uncut_predictions_are_shown_whole_and_need_no_training(browser, tmp_path, monkeypatch):
    uncut = [Entry("a", "Tom woke. He met Ann.", None, "theirs.json")]
    monkeypatch.setattr(reporting, "read_entries", lambda path: uncut)
    corpus, runs = make_corpus(tmp_path, SHOWN), {"theirs": RUNS["first"]}
    path, _ = write_report(tmp_path, corpus, runs, training=lambda run: None)
    with opened(browser, path) as page:
        whole = page.locator("article > .passage")
        assert whole.locator(".text").inner_text() == "Tom woke. He met Ann."
        assert whole.locator(".absent, .invented, .missing").count() == 0
        assert page.locator("nav a").all_inner_texts() == ["Scores", "Stories"]


RIGHT_TO_LEFT = "דן הלך הביתה."
LONG_WORD = "Donaudampfschiff" * 10


def runs_right_to_left(element):
    return element.evaluate("e => getComputedStyle(e).direction") == "rtl"


def test_text_keeps_its_direction_and_a_long_word_breaks_no_layout(browser, tmp_path):
    corpus = make_corpus(tmp_path, {LONG_WORD: ("0", "1"), "b": ("0", "1")}, (LONG_WORD, "דן"))
    stories = dict.fromkeys((LONG_WORD, "b"), (LONG_WORD, RIGHT_TO_LEFT))
    runs = {LONG_WORD: stories, "other": stories}
    path, _ = write_report(tmp_path, corpus, runs, about={"data_set": LONG_WORD})
    with opened(browser, path, PHONE) as page:
        assert fits_its_width(page)
        assert page.locator("#scores tbody th").first.bounding_box()["width"] < PHONE["width"] / 2
        texts = page.locator("article").first.locator(".passage:nth-child(2) .text").all()
        assert list(map(runs_right_to_left, texts)) == [False, True]


def test_so_does_the_page_of_one_story(browser, tmp_path):
    path = tmp_path / "story.html"
    path.write_text(story_page([smooth_picture()] * 2, [LONG_WORD, RIGHT_TO_LEFT], "m"), "utf-8")
    with opened(browser, path, PHONE) as page:
        assert fits_its_width(page)
        assert list(map(runs_right_to_left, page.locator("figcaption").all())) == [False, True]


def test_search_finds_text_as_written_and_as_tokenised(browser, tmp_path):
    found = {
        "didn't": ["did n't", "DIDN\u2019T"],
        "did n\u2019t": ["did n't", "DIDN\u2019T"],
        "friday night.": ["friday night .", "Friday night."],
        '"wait, ': ['" wait ,', "\u201cWait,"],
        "caf\u00e9": ["caf\u00e9", "cafe\u0301"],
        "हिंदी": ["हिंदी"],
        "town's": ["town 's", "town\u2019s"],
        "to me": [],
    }
    stories = {
        "a": [
            "it did n't rain on friday night .",
            '" wait , " said a caf\u00e9',
            "a tome , the town 's .",
        ],
        "b": [
            "It DIDN\u2019T on Friday night.",
            "\u201cWait,\u201d said a cafe\u0301",
            "हिंदी town\u2019s",
        ],
        "c": SILENT,
    }
    path, _ = write_report(tmp_path, make_corpus(tmp_path, SHOWN), {"only": stories})
    with opened(browser, path) as page:
        for query, hits in found.items():
            page.fill("#search", query)
            assert page.locator("mark").all_inner_texts() == hits
            assert len(listed(page)) == len(hits)


def test_a_run_that_was_given_the_tracks_gets_no_cm_against_them(browser, tmp_path):
    labelled = make_corpus(tmp_path, SHOWN).sequences
    write_appearances(paths.TRACKS, "tracked", {s.id: s.appearances.people for s in labelled})
    runs = {"first": RUNS["first"], "cast": RUNS["second"]}
    corpus = make_corpus(tmp_path, SHOWN, source=None)
    with opened(browser, write_report(tmp_path, corpus, runs, tracks=paths.TRACKS)[0]) as page:
        assert page.locator(".totals").first.inner_text() == "CM tracked‡: first 100.00"

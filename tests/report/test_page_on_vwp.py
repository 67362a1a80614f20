"""The report in a browser, on real VWP frames and stories."""

import json
import re
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.browser import LAPTOP, PHONE, fits_its_width, opened
from tests.report.project import falling, real_vwp, write_report
from tests.study.studies import real_stories
from vstory.core import paths
from vstory.core.settings import ScoreSettings
from vstory.data.records import Corpus
from vstory.metrics.characters import shown_matrix
from vstory.scoring import runs as scoring
from vstory.text.words import normalise

REFERENCE = "data set's story"
ABOUT = {"data_set": "a name that is long enough to give the header a second line " * 2}


@dataclass
class Made:
    path: Path
    scores: dict
    corpus: Corpus
    runs: dict
    per_story: dict


def with_a_ranking(run):
    steps, validations = falling(run)
    if run == "gpt4o":
        validations = [replace(p, val=p.val | {"ranking": 0.6 + p.step / 10}) for p in validations]
    return steps, validations


@pytest.fixture(scope="module", autouse=True)
def without_meteor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "ALL", tuple(name for name in scoring.ALL if name != "meteor"))
        yield


@pytest.fixture(scope="module")
def vwp(real_data, tmp_path_factory):
    """`tokenised` is GPT-4o's stories in lower case. Cross-entropies and curves are synthetic."""
    corpus, runs = real_vwp(
        real_data / "vwp", ("gpt4o", "llama4scout"), with_ids={"721", "7195", "8085"}
    )
    runs["tokenised"] = {key: list(map(normalise, own)) for key, own in runs["gpt4o"].items()}
    xent = {
        run: {"right": dict.fromkeys(runs[run], (nats, 10))}
        for run, nats in (("gpt4o", 40), ("llama4scout", 30))
    }
    with chdir(tmp_path_factory.mktemp("vwp")):
        path, scores = write_report(
            real_data / "vwp", corpus, runs, training=with_a_ranking, xent=xent, about=ABOUT
        )
        per_story = {
            run: scoring.score_run(run, paths.stories(run, 0), corpus, ScoreSettings()).per_story(
                run
            )
            for run in ("gpt4o", "llama4scout")
        }
    return Made(path, scores, corpus, runs, per_story)


def listed(page):
    return page.locator("#list h3").all_inner_texts()


def on_all_pages(page, read=listed):
    found = read(page)
    while page.is_visible("#next") and page.is_enabled("#next"):
        page.click("#next")
        found += read(page)
    return found


def go_to(page, view):
    page.goto(f"{page.url.partition('#')[0]}#{view}")


def passage(page, frame, system):
    own = page.locator(".column").nth(frame).locator(".passage")
    return own.filter(has=page.get_by_text(system, exact=True))


def marks(element):
    return {
        each.inner_text(): each.get_attribute("class") for each in element.locator(".mention").all()
    }


def cell(page, run, heading):
    headings = [text.split("\n")[0] for text in page.locator("#scores thead th").all_inner_texts()]
    row = page.locator("#scores .run").filter(has=page.get_by_text(run, exact=True))
    return row.locator("td").nth([h.startswith(heading) for h in headings].index(True) - 1)


def view_of(page):
    controls = "all => all.map(c => c.type === 'checkbox' ? c.checked : c.value)"
    return (
        page.eval_on_selector_all("input, select", controls),
        page.inner_text("#scores table"),
        page.inner_text("#list"),
    )


def test_after_back_the_cells_are_tested_against_the_baseline_in_the_menu(browser, vwp):
    gap = vwp.scores["tests"]["tokenised"]["llama4scout"]["bleu_1"]["value"]
    with opened(browser, vwp.path) as page:
        page.select_option("#baseline", "llama4scout")
        page.select_option("#baseline", "control_constant")
        page.goto("about:blank")
        page.go_back()
        assert page.input_value("#baseline") == "control_constant"
        assert set(page.locator(".run .against:visible").all_inner_texts()) == {
            "against control_constant"
        }
        page.go_back()
        assert page.input_value("#baseline") == "llama4scout"
        assert (
            cell(page, "tokenised", "B-1")
            .locator(".test:visible")
            .inner_text()
            .startswith(f"{gap:+.2f}")
        )


def test_reload_back_and_a_colleague_get_the_same_view(browser, vwp):
    with opened(browser, vwp.path) as page:
        untouched = view_of(page)
        page.select_option("#baseline", "tokenised")
        page.locator("#search").press_sequentially("the ")
        page.select_option("#sort", "worst")
        page.select_option("#metric", "rouge_l")
        page.get_by_label("llama4scout", exact=True).uncheck()
        page.click("#next")
        chosen = view_of(page)
        page.click("nav >> text=Training")
        assert view_of(page) == chosen != untouched
        page.reload()
        assert view_of(page) == chosen
        with opened(browser, vwp.path) as other:
            go_to(other, urlsplit(page.url).fragment)
            assert view_of(other) == chosen
        for _ in range(7):  # one step for each choice, and one for the typed word
            page.go_back()
        assert view_of(page) == untouched


def test_a_sequence_has_a_link_and_a_stale_link_does_no_harm(browser, vwp):
    with opened(browser, vwp.path) as page:
        first_page = listed(page)
        page.locator("#list h3 a").nth(3).click()
        page.reload()
        assert listed(page) == first_page[3:4]
        page.click("#all")
        assert listed(page) == first_page
        go_to(page, "gone&baseline=gone&run=gone&metric=gone&hide=gone&page=-2&search=")
        assert (listed(page), page.input_value("#baseline")) == (first_page, "gpt4o")


def test_a_tie_goes_to_the_character_of_that_name(browser, vwp):
    with opened(browser, vwp.path) as page:
        go_to(page, "story=7195")
        assert marks(passage(page, 0, "gpt4o"))["Jennifer"] == "mention"
        assert marks(passage(page, 0, "tokenised"))["jennifer"] == "mention"


def test_a_story_that_uses_the_names_is_marked_by_name(browser, vwp):
    sequence = next(s for s in vwp.corpus.sequences if s.id == "8085")
    [sam] = [character.id for character in sequence.characters if character.name == "Sam"]
    with opened(browser, vwp.path) as page:
        go_to(page, "story=8085")
        seen = set()
        for frame, shown in enumerate(sequence.shown()):
            if mark := marks(passage(page, frame, "gpt4o")).get("Sam"):
                seen.add(mark)
                assert mark == ("mention" if sam in shown else "mention absent")
                assert "no Sam" not in passage(page, frame, "gpt4o").inner_text()
        assert seen == {"mention", "mention absent"}
        assert "It matches “Sam” with" in page.locator(".names", has_text="gpt4o").inner_text()


def test_they_is_the_two_people_named_before_and_else_is_no_error(browser, vwp):
    with opened(browser, vwp.path) as page:
        go_to(page, "story=948")  # Natalie and Ksenia have a sentence each
        they = passage(page, 4, "gpt4o").get_by_text("they", exact=True)
        assert they.get_attribute("title") == "Matched with Natalie and Ksenia"
        assert they.get_attribute("class") == "mention"
        go_to(page, "story=3891")  # a bank's employees
        assert marks(passage(page, 2, "gpt4o"))["they"] == "mention unplaced"


def marks_and_lost_points(browser, path, corpus, per_story, metric):
    """For each labelled story of the page's first run. A point is one character in one frame."""
    count_marks = """cards => cards.map(card => [...card.querySelectorAll(".passage:nth-child(2)")]
        .flatMap(text => [...new Set([...text.querySelectorAll(".absent, .missing, .included")]
            .flatMap(mark => mark.title.replace(/^Matched with |: .*/g, "").split(" and ")
                .map(name => name || mark)))]).length)"""
    with opened(browser, path) as page:
        counts = on_all_pages(page, lambda _: page.eval_on_selector_all("article", count_marks))
    marked, lost = {}, {}
    for sequence, count in zip(corpus.sequences_in("test"), counts, strict=True):
        if (shown := shown_matrix(sequence)) is not None:
            marked[sequence.id] = count
            lost[sequence.id] = round((1 - per_story[sequence.id][metric] / 100) * shown.size)
    assert any(lost.values())
    return marked, lost


def test_every_lost_point_of_cm_has_a_mark(browser, vwp):
    """`cm_named` loses all that `cm` does. A listed person who is never shown is marked too."""
    scores = vwp.per_story["gpt4o"]
    marked, lost = marks_and_lost_points(browser, vwp.path, vwp.corpus, scores, "cm_named")
    assert [key for key in lost if marked[key] < lost[key]] == []


def test_a_story_with_placeholders_has_one_mark_per_lost_point(browser, vwp, real_data, tmp_path):
    anonymised = real_stories(real_data / "vwp")["anonymised"]
    stories = {
        sequence.id: anonymised[sequence.id][: len(sequence.images)]
        for sequence in vwp.corpus.sequences_in("test")
    }
    assert any("[male0]" in passages[0] for passages in stories.values())
    with chdir(tmp_path):
        runs = {"own": stories}
        path, _ = write_report(real_data / "vwp", vwp.corpus, runs, training=lambda run: None)
        scores = scoring.score_run("own", paths.stories("own", 0), vwp.corpus, ScoreSettings())
    marked, lost = marks_and_lost_points(browser, path, vwp.corpus, scores.per_story("own"), "cm")
    del marked["3891"], lost["3891"]  # VWP left a name in it, so it is marked by name
    assert marked == lost


def test_a_point_that_cm_loses_to_a_stranger_is_explained(browser, vwp, real_data, tmp_path):
    """CM must pair Gary, whom the story leaves out, with its "man". Nobody would fit better."""
    lines = map(json.loads, (real_data / "vwp/stories.jsonl").read_text("utf-8").splitlines())
    wanted = {"story_id": 721, "author": "claude45", "prompt": "large", "seed": 42}
    [story] = [line["segments"] for line in lines if wanted.items() <= line.items()]
    kept = {s.id: s for s in vwp.corpus.sequences if s.id == "721" or s.split == "train"}
    stories = [each for each in vwp.corpus.stories if each.sequence in kept]
    corpus = replace(vwp.corpus, sequences=list(kept.values()), stories=stories)
    with chdir(tmp_path):
        runs = {"claude45": {"721": story}}
        path, _ = write_report(real_data / "vwp", corpus, runs, training=lambda run: None)
    with opened(browser, path) as page:
        note = page.locator(".names", has_text="claude45").all_inner_texts()
        assert [text.partition("It matches ")[2] for text in note] == ["“man” with Gary."]


def test_a_possessive_is_found_in_a_tokenised_story(browser, vwp):
    having = [key for key, own in vwp.runs["tokenised"].items() if "room 's" in " ".join(own)]
    with opened(browser, vwp.path) as page:
        for system in ("gpt4o", "llama4scout", REFERENCE):
            page.get_by_label(system, exact=True).uncheck()
        page.fill("#search", "room's")
        assert listed(page) == having
        assert set(page.locator("mark").all_inner_texts()) == {"room 's"}


def test_ranking_accuracy_is_drawn_against_chance_and_says_which_way_is_better(browser, vwp):
    with opened(browser, vwp.path) as page:
        row, chart = (
            page.locator(f"#training {part}", has_text="ranking accuracy")
            for part in ("tr", "figure")
        )
        for element in (row, chart):
            assert "higher is better; chance is 0.5" in element.inner_text()
        chance = chart.locator("path[style*=dasharray]").bounding_box()
        tick = chart.locator("svg").get_by_text(re.compile(r"^0\.50?$")).bounding_box()
        assert tick["y"] < chance["y"] < tick["y"] + tick["height"]


def test_on_a_phone_wide_tables_say_so_and_back_only_closes_an_enlarged_frame(browser, vwp):
    with opened(browser, vwp.path, PHONE) as page:
        assert page.is_visible("#scores .scroll-hint")
        too_wide = "all => all.filter(sheet => sheet.scrollWidth > sheet.clientWidth).length"
        hints = page.locator(".scroll-hint:visible").count()
        assert hints == page.eval_on_selector_all(".sheet", too_wide)
        page.select_option("#sort", "worst")
        page.locator(".zoom").nth(2).click()
        scrolled = page.evaluate("scrollY")
        page.go_back()
        assert (page.is_visible("dialog"), page.input_value("#sort")) == (False, "worst")
        assert page.evaluate("scrollY") == scrolled
        page.locator(".zoom").first.click()
        with page.expect_navigation():  # closing it takes its step back
            page.click("#close")
        page.go_back()
        assert page.input_value("#sort") == ""
        page.set_viewport_size({"width": 2400, "height": 900})
        page.locator("#scores .scroll-hint").wait_for(state="hidden")


def test_the_header_hides_no_heading_and_no_box_cuts_its_name_off(browser, vwp):
    cut_names = """names => names.filter(name => {
        const [own, frame] = [name, name.closest(".frame")].map(e => e.getBoundingClientRect());
        const juts = own.left < frame.left || own.right > frame.right || own.top < frame.top;
        const isCovered = names.some(other => {
            const { left, right, top, bottom } = other.getBoundingClientRect();
            const isBeside = right <= own.left || left >= own.right;
            return other !== name && !isBeside && top < own.bottom - 2 && bottom > own.top + 2;
        });
        return juts || isCovered || name.scrollWidth > name.clientWidth;
    }).map(name => name.textContent)"""
    widths = "names => names.map(name => [name.offsetWidth, name.parentElement.offsetWidth])"
    with opened(browser, vwp.path, {"width": 1280, "height": 800}) as page:
        page.click("nav >> text=Stories")
        header = page.locator("header").bounding_box()["height"]
        assert page.locator("#stories h2").bounding_box()["y"] >= header > 70
        boxes = page.locator(".box bdi")
        found = on_all_pages(page, lambda _: [tuple(map(boxes.evaluate_all, (cut_names, widths)))])
        assert not any(cut for cut, _ in found)
        assert any(name > box for _, pairs in found for name, box in pairs)  # some box is narrow
        assert page.locator("#status").bounding_box()["y"] >= header


def test_stories_stand_as_they_were_written(browser, vwp):
    def texts(page):
        return page.locator(".passage:nth-child(2) .text").all_text_contents()

    with opened(browser, vwp.path) as page:
        assert on_all_pages(page, texts) == [p for own in vwp.runs["gpt4o"].values() for p in own]


def test_it_opens_on_the_first_run_as_baseline_and_knows_which_way_is_better(browser, vwp):
    with opened(browser, vwp.path) as page:
        names = page.locator(".against:visible").all_inner_texts()
        assert names == ["the baseline", "against gpt4o", "against gpt4o"]
        assert cell(page, "llama4scout", "CM").locator(".worse:visible").inner_text()[0] == "-"
        assert cell(page, "llama4scout", "xent").locator(".better:visible").inner_text()[0] == "-"
        assert cell(page, "llama4scout", "repeats").locator(".worse:visible").inner_text()[0] == "+"
        terms = page.locator("#glossary dt").all_inner_texts()
        columns = page.locator("#scores thead th").all_inner_texts()[1:]
        assert {text.split("\n")[0] for text in columns} < set(terms)
        for row in page.locator(".control .name").all_inner_texts():
            assert any(row.startswith(term.removesuffix("RUN")) for term in terms)


@pytest.mark.parametrize(("metric", "sign"), [("cm", 1), ("repetition", -1)])
def test_wins_ties_and_losses_are_counted_and_can_be_read(browser, vwp, metric, sign):
    ours, theirs = vwp.per_story.values()
    gains = {
        k: sign * round(v[metric] - theirs[k][metric], 6) for k, v in ours.items() if metric in v
    }
    wins, losses = ([k for k, gain in gains.items() if gain * way > 0] for way in (1, -1))
    ties = len(gains) - len(wins) - len(losses)
    with opened(browser, vwp.path) as page:
        page.select_option("#metric", metric)
        tally = f"gpt4o wins {len(wins)}, ties {ties} and loses {len(losses)} against llama4scout."
        assert page.inner_text("#tally") == tally
        page.select_option("#run", "llama4scout")
        tally = f"llama4scout wins {len(losses)}, ties {ties} and loses {len(wins)} against gpt4o."
        assert page.inner_text("#tally") == tally
        page.select_option("#run", "gpt4o")
        page.select_option("#outcome", "losses")
        page.select_option("#sort", "worst")
        assert on_all_pages(page) == sorted(
            losses, key=lambda key: sign * round(ours[key][metric], 6)
        )


def test_filters_by_score_and_by_error(browser, vwp):
    cm = {key: round(own["cm"], 3) for key, own in vwp.per_story["gpt4o"].items() if "cm" in own}

    def with_a_missing_mark(page):
        marked = "article:has(.passage:nth-child(2) .missing) h3"
        return page.locator(marked).all_inner_texts()

    with opened(browser, vwp.path) as page:
        expected = on_all_pages(page, with_a_missing_mark)
        page.select_option("#errors", "missing")
        assert on_all_pages(page) == expected
        assert 0 < len(expected) < len(cm)
        page.select_option("#errors", "")
        page.locator("#min").press_sequentially("60.5")
        page.fill("#max", "80")
        assert on_all_pages(page) == [key for key, value in cm.items() if 60.5 <= value <= 80]


def test_a_range_goes_by_the_score_as_it_is_shown(browser, vwp):
    scores = {key: round(own["rouge_l"], 3) for key, own in vwp.per_story["gpt4o"].items()}
    rounded_off = {key: score - round(score, 2) for key, score in scores.items()}
    with opened(browser, vwp.path) as page:
        for key in (min(scores, key=rounded_off.get), max(scores, key=rounded_off.get)):
            go_to(page, f"metric=rouge_l&story={key}")
            as_shown = page.locator(".totals b").first.inner_text()
            assert float(as_shown) != scores[key]
            go_to(page, f"metric=rouge_l&min={as_shown}&max={as_shown}")
            assert key in listed(page)


def test_next_takes_the_focus_along_and_a_page_can_be_jumped_to(browser, vwp):
    ids = list(vwp.runs["gpt4o"])
    with opened(browser, vwp.path) as page:
        assert (listed(page), page.is_disabled("#previous")) == (ids[:8], True)
        page.press("#next", "Enter")
        assert page.inner_text(":focus") == ids[8]
        assert 0 < page.locator(":focus").bounding_box()["y"] < LAPTOP["height"] / 2
        page.fill("#page", "99")
        page.press("#page", "Enter")
        assert (listed(page)[-1], page.is_disabled("#next")) == (ids[-1], True)


def test_a_frame_is_enlarged_and_characters_have_portraits(browser, vwp):
    with opened(browser, vwp.path) as page:
        go_to(page, "story=7195")
        assert page.locator("#list .character:has(img)").all_inner_texts() == ["Jennifer", "Gerard"]
        small = page.locator(".frame").first.bounding_box()["width"]
        page.locator(".zoom").first.click()
        assert page.locator("dialog .frame").bounding_box()["width"] > 3 * small
        page.keyboard.press("ArrowRight")
        assert page.inner_text("dialog .text") == vwp.runs["gpt4o"]["7195"][1]
        page.keyboard.press("Escape")
        assert page.get_attribute(":focus", "aria-label") == "Enlarge frame 1"


def test_it_fits_a_phone_and_follows_a_dark_theme(browser, vwp):
    def brightness(selector, part):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{part}")
        return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3

    with opened(browser, vwp.path, PHONE) as page:
        assert fits_its_width(page)
        assert brightness("article", "backgroundColor") > 200
        page.emulate_media(color_scheme="dark")
        assert brightness("article", "backgroundColor") < 60
        assert min(brightness(".text", "color"), brightness("svg text", "fill")) > 200

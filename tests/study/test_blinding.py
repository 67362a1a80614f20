import re

import pytest

from tests.builders import write_lines, write_vist
from tests.study.studies import IDS, content_of, new_study, write_real, write_system
from vstory.data.settings import CorpusSettings
from vstory.study.blinding import blind
from vstory.study.sampling import draw_sample

CASED = ["clasp_writers", "claude45", "gpt4o", "internvl3", "llama4scout", "qwen3vl"]


def shown(data, files, human=False, as_written=False):
    """Passages by sequence and system."""
    sample = draw_sample(
        {file.stem: file for file in files}, CorpusSettings(dir=str(data)), 50, 0, human
    )
    return {
        sampled.sequence.id: {system: list(s.passages) for system, s in sampled.stories.items()}
        for sampled in blind(sample, as_written).sequences
    }


@pytest.mark.parametrize("others", [[], ["anonymised"]])
def test_seven_kinds_of_real_story_reach_the_page_letter_for_letter(tmp_path, vwp, written, others):
    files = write_real(tmp_path, written, [*CASED, *others])
    page, _, key = new_study(tmp_path, vwp, files, "errors", size=50, human=True)
    assert len(key.items) == 46 * (7 + len(others))
    for screen, item in zip(content_of(page)["items"], key.items.values(), strict=True):
        [system], [story] = item.systems, screen["stories"]
        original = written[system][item.sequence]
        if system == "anonymised":
            pattern = re.sub(r"\\\[(fe)?male\d\\\]", r"\\w+", re.escape("".join(original)))
            assert re.fullmatch(pattern.replace("\\ ", ""), "".join(story).replace(" ", "").lower())
        else:
            assert story == original
        assert item.passages == len(screen["pictures"])
        assert screen["aligned"] == item.aligned == (len(original) == item.passages)
    source = re.sub(r"data:image[^\"]+", "", page.read_text("utf-8"))
    assert not [system for system in (*CASED, *others, '"human"') if system in source]


def test_real_placeholder_stories_read_like_their_originals(tmp_path, vwp, written):
    stories = shown(vwp, write_real(tmp_path, written, ["anonymised"]))
    for sequence in ("9914", "12423", "7195"):
        assert stories[sequence]["anonymised"] == written["human"][sequence]


@pytest.mark.parametrize("others", [[], ["human"]])
def test_one_writers_stray_capital_is_not_copied(tmp_path, vwp, written, others):
    assert "to Interrupt" in " ".join(written["human"]["11541"])
    stories = shown(vwp, write_real(tmp_path, written, ["anonymised", *others]), human=not others)
    assert "to interrupt" in " ".join(stories["11541"]["anonymised"])


def test_as_written_changes_nothing_and_warns_of_what_shows(tmp_path, vwp, written, caplog):
    files = write_real(tmp_path, written, ["anonymised", "qwen3vl"])
    for sequence, stories in shown(vwp, files, human=True, as_written=True).items():
        assert stories == {system: written[system][sequence] for system in stories}
    assert re.search(r"may know anonymised by \[female0\].*lower case, spaced", caplog.text)


@pytest.mark.parametrize(
    ("passage", "expected"),
    [
        ("  [male3] did n't see [female1] .", "Tom didn't see Zoë."),
        ('i said " no . " " why ? " she asked .', 'I said "no." "Why?" she asked.'),
        ("the boys ' dog cost $ 5 on friday .", "The boys' dog cost $5 on Friday."),
        ('he said "no." tom said "yes" to susan.', 'He said "no." Tom said "yes" to Susan.'),
        ("we will mark it... at 5 p.m. sharp", "We will mark it... at 5 p.m. sharp"),
        ("[location] is far . élodie went .", "[location] is far. Élodie went."),
        ("McCoy met NASA 's [ female0 ] . iPhones rang .", "McCoy met NASA's Zoë. iPhones rang."),
        ("Jeremy didn\u2019t see  the DOG. no", "Jeremy didn\u2019t see  the DOG. no"),
        ("वह घर गया।", "वह घर गया।"),
    ],
)
def test_only_a_systems_format_is_changed(tmp_path, data, passage, expected):
    stories = shown(data, [write_system(tmp_path, "a", [passage])])
    assert stories[str(IDS[0])]["a"] == [expected]


def test_proper_nouns_get_the_capitals_that_other_stories_give_them(tmp_path, data):
    lower = write_system(tmp_path, "a", ["a german officer left the hotel ."])
    cased = write_system(tmp_path, "b", ["A German left the Grand Hotel for a cheap hotel."])
    assert shown(data, [lower, cased])[str(IDS[0])]["a"] == ["A German officer left the hotel."]


def test_different_people_keep_different_names(tmp_path, data):
    crowd = " , ".join(f"[male{n}]" for n in range(14))
    [names] = shown(data, [write_system(tmp_path, "a", [f"tom , {crowd} ."])])[str(IDS[0])]["a"]
    assert len(set(names.rstrip(".").split(", "))) == 15


def test_a_runs_own_names_come_before_the_cast(tmp_path, data):
    line = {"id": IDS[0], "passages": ["[male0] met [male1] ."], "names": {"[male1]": "Tom"}}
    [story] = shown(data, [write_lines(tmp_path / "a.jsonl", [line])])[str(IDS[0])]["a"]
    assert re.fullmatch(r"(?!Tom)\w+ met Tom\.", story)


def test_an_unnumbered_placeholder_stays_and_is_warned_of(tmp_path, caplog):
    write_vist(tmp_path / "vist", {"1": ("9", ["11", "12"])})
    files = [
        write_system(tmp_path, "a", ["[male] met [male] ."], [1]),
        write_system(tmp_path, "b", ["John ran."], [1]),
    ]
    assert shown(tmp_path / "vist", files)["1"] == {"a": ["[male] met [male]."], "b": ["John ran."]}
    assert "raters may know a by [male]" in caplog.text


def test_the_preview_lists_every_change_and_nothing_else(tmp_path, data, systems):
    new_study(tmp_path, data, systems)
    preview = (tmp_path / "study.preview.txt").read_text("utf-8")
    assert re.search(r"zebra_model +4 +4 +4\nyak_model +4 +0 +0\n", preview)
    assert preview.count("[male0] = Tom\n  written: [male0] ran .\n  shown:   Tom ran.\n") == 4
    assert (preview.count("written:"), preview.count("swam")) == (12, 0)

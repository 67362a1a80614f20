import pytest
from hypothesis import given
from hypothesis import strategies as st

from vstory.text.names import renumber
from vstory.text.words import normalise, sentences, token_spans, tokenise


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tom didn't pay $3.50, did he?", "tom did n't pay $ 3.50 , did he ?"),
        ("[Male0]\u2019s co-worker, Mr. O'Neil...", "[male0] 's co-worker , mr. o'neil ..."),
        ("``Go!'' \u201cNo.\u201d", '" go ! " " no . "'),
        ("Let\u00b4s", "let 's"),
        ("a\r\nb\u2028c", "a b c"),
    ],
)
def test_the_convention(text, expected):
    assert normalise(text) == expected


@given(st.lists(st.sampled_from([*"Aa n't's.,-3[]é", "[male0]", "Mr."]), max_size=20).map("".join))
def test_normalising_loses_no_character(text):
    kept = normalise(text).replace(" ", "").replace('"', "''")
    assert kept == text.lower().replace(" ", "")


def test_a_closing_quote_stays_with_its_sentence():
    found = [" ".join(tokens) for tokens in sentences('Mr. Li said "Go!" "Why?!" He left')]
    assert found == ['Mr. Li said " Go ! "', '" Why ? ! "', "He left"]


def test_placeholders_are_renumbered_by_first_mention_within_each_sex():
    told = ["[male2] met [female1] .", "[male0] , [male2] and [male] ."]
    assert renumber(told) == ["[male0] met [female0] .", "[male1] , [male0] and [male] ."]


@pytest.mark.parametrize(
    "word",
    [
        "किताबें",
        "مُدَرِّسَة",
        "שָׁלוֹם",
        "เด็กผู้หญิง",
        "می\u200cخواهم",  # noqa: RUF001
        "Ọ̀ṣun",
        "👩🏽\u200d🚀",
        "🇰🇪",
        "❤️",
    ],
)
def test_a_word_in_any_script_stays_whole(word):
    assert tokenise(f"{word}, {word}.") == [word, ",", word, "."]


def test_spans_give_each_token_as_it_was_written():
    text = "\u201cZoe\u0308\u2019s \ufb01re\u2026\u201d  [ male0 ]\u2014``didn't''"
    assert tokenise(text) == [
        '"',
        "Zoë",
        "'s",
        "fire",
        "...",
        '"',
        "[male0]",
        "--",
        '"',
        "did",
        "n't",
        '"',
    ]
    written = "\u201c|Zoe\u0308|\u2019s|\ufb01re|\u2026|\u201d|[ male0 ]|\u2014|``|did|n't|''"
    assert [text[start:end] for start, end in token_spans(text)] == written.split("|")


@given(st.text())
def test_every_token_has_a_span(text):
    spans = token_spans(text)
    assert len(spans) == len(tokenise(text))
    assert spans == sorted(spans)

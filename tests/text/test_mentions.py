import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import write_lines
from vstory.core.errors import InputError
from vstory.text.mentions import Chains, find_mentions


def letters(rows):
    """People as letters, in order of first mention."""
    order = list(dict.fromkeys(person for row in rows for person in sorted(row)))
    return "|".join("".join(sorted("ABCDEF"[order.index(p)] for p in row)) for row in rows)


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("[male0] sat .|[female0] came .|he rose .|she smiled at him .", "A|B|A|AB"),
        ("[male] ran .|[location] was far .|[male] rested .", "A||A"),
        ("Tom sat.|David saw him.|He waved.", "A|AB|B"),
        ("Tom and Anna left.|It rained.|They ran.", "AB||AB"),
        ("Tom met Anna.|They left.|The two were happy.", "AB|AB|AB"),
        ("[male0] sat .|[female0] came .|they left .", "A|B|AB"),
        ("Tom sat.|Anna came.|David ran.|They hid.", "A|B|C|BC"),
        ("Tom sat.|Anna came.|She knew they were late.", "A|B|AB"),
        ("Tom sat.|They left.|Anna saw keys, and took them.", "A||B"),
        ("Tom and Anna hid.|The guards came.|They searched.", "AB||"),
        ("A man came in.|The man sat.|A woman followed.|Another man left.", "A|A|B|C"),
        ("Tom ate.|The man was hungry.|The waiter came.|The waiter left.", "A|A|B|B"),
        ("Anna, a doctor, came.|The doctor sat.", "A|A"),
        ("A man named Tom came.|Tom sat.|His friend David left.|David ran.", "A|A|AB|B"),
        ("Zorblax came.|Quentin left.|Suddenly it rained.|Darkness fell on Monday.", "A|B||"),
        ("Tom Baker sat.|Mr. Baker rose.|Mrs. Baker left.", "A|A|B"),
        ("sarah sat .|the bill came .|she paid .", "A||A"),
        ("He ran.|She ran.|He fell.", "A|B|A"),
        ("Seeing Tom, the guard fired.|Hmm.", "AB|"),
        ("Mom cooked.|Dad came home.|Mom ran into Maria in Paris.", "A|B|AC"),
        ("Tom Smith sat.|Jane Smith came.|Mrs. Smith left.", "A|B|B"),
        ("I met sarah .|[ male0 ] came .", "A|B"),
        ("Nyame had a pot.|Anansi took it.|Nyame called Anansi.", "A|B|AB"),
        ("Hare asked Elephant.|Elephant ran from the Hare.|A hare is quick.", "AB|AB|"),
        ("Little Cat hid.|Little Dog came.|Chicken soup was served.", "A|B|"),
        ("Gogo Zanele sat.|Gogo Thuli came.|Gogo Zanele left.", "A|B|A"),
        ("They saw that Sniffles cried.|Sniffles left.|Moon said no.", "A|A|B"),
        ("Zizo lived in Eldoret.|Eldoret was far from Kenya.|Eish! Hahaha, Sunday came.", "A||"),
        ("Mama cooked.|Ọ̀ṣun ate.", "A|B"),
        ("|", "|"),
    ],
)
def test_who_is_mentioned(story, expected):
    assert letters(find_mentions(story.split("|")).passages()) == expected


@pytest.mark.parametrize("case", [str, str.lower])
def test_a_given_name_may_be_an_everyday_word(case):
    story = [
        case(text)
        for text in ("Will opened the door .", "It will rain .", "Mary Jane sat .", "Mary rose .")
    ]
    rows = find_mentions(story, ["Will", "Mary Jane"]).passages()
    assert rows == [{"Will"}, set(), {"Mary Jane"}, {"Mary Jane"}]


def test_plurals_and_invented_people_can_be_left_out():
    mentions = find_mentions(["Tom and Anna sat.", "They ate."], ["Tom"])
    assert mentions.passages(plurals=False) == [{"Tom", "Anna"}, set()]
    assert mentions.passages(listed_only=True) == [{"Tom"}, {"Tom"}]


WORDS = "the a man his her him they and , . ' \" named Tom Mr. Mrs. other two is 's [male0] Xu - İ"


@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join), max_size=4))
def test_any_text_gives_a_row_per_passage(story):
    assert len(find_mentions(story, ["Tom", "", "Dr. Xu", "?"]).passages()) == len(story)


class TestChains:
    STORY = ("Tom and Ann saw Tom's car.", "It was his.", "They left.")

    def read(self, tmp_path, clusters):
        tokens = ["Tom and Ann saw Tom 's car .", "It was his .", "They left ."]
        line = {"tokens": [passage.split() for passage in tokens], "clusters": clusters}
        return Chains.read(write_lines(tmp_path / "chains.jsonl", [line]))

    def test_only_peoples_chains_count(self, tmp_path):
        car, tom, both = [[4, 6], [8, 8]], [[0, 0], [10, 10]], [[0, 2], [12, 12]]
        assert self.read(tmp_path, [car]).mentions(self.STORY, []).passages()[1] == set()
        mentions = self.read(tmp_path, [car, tom, both]).mentions(self.STORY, [])
        assert mentions.passages() == [{"Tom", "Ann"}, {"Tom"}, {"Tom", "Ann"}]

    def test_split_placeholders_and_phrases_are_people_and_plain_words_are_not(self, tmp_path):
        story = ["[ male0 ] met a man . Long days .", "The man left the man 's car .", "It broke ."]
        line = {
            "tokens": [p.split() for p in story],
            "clusters": [[[4, 5], [10, 11]], [[13, 16], [18, 18]]],
        }
        chains = Chains.read(write_lines(tmp_path / "chains.jsonl", [line]))
        assert letters(chains.mentions(story, []).passages()) == "AB|A|"

    def test_another_storys_chains_are_never_used(self, tmp_path):
        assert self.read(tmp_path, []).mentions(["Tom left."], []) is None

    def test_a_span_outside_the_story_is_refused(self, tmp_path):
        with pytest.raises(InputError, match=r"line 1: \[3, 15\] is outside its 15 tokens"):
            self.read(tmp_path, [[[3, 15]]])

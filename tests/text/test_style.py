from hypothesis import given
from hypothesis import strategies as st

from vstory.text.style import TextStyle
from vstory.text.words import join_words, split_words

PIECES = ["Hare", "didn't", "'s", '"', "“", ",", "...", "(", ")", "3.5", "[male0]", "नमस्ते", "👩‍👧"]
PIECES += [" ", " ", "—", "Mr.", "é"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_words_join_again_as_they_were_written(text):
    assert join_words(split_words(text)) == " ".join(text.split())


def test_a_word_is_the_same_beside_punctuation():
    assert split_words('"Fire, fire!" Fire').count("Fire") == 2
    assert split_words("[male0] did n't .") == ["[male0]", "did", "n't", "."]


def test_stories_with_placeholders_keep_them():
    style = TextStyle.of([("[male0] met anna .",), ("it rained .",)], needs_placeholders=True)
    assert style == TextStyle(normalised=True, names={})


def test_rare_names_become_placeholders_and_nothing_else_changes():
    story = ('Long ago, Nyame said, "Come,  Anansi!"', "Then Anansi's web broke.")
    style = TextStyle.of([story], needs_placeholders=True)
    assert not style.normalised
    assert style.as_learnt(story) == (
        'Long ago, [male0] said, "Come,  [male1]!"',
        "Then [male1]'s web broke.",
    )


def test_two_characters_never_get_one_name():
    style = TextStyle(names={"male": ["Kofi", "Yaw"]})
    names = style.names_for(["[male0] [male1] [female0] [male2]"], {"[male1]": "Kofi"}, seed=0)
    assert names["[male1]"] == "Kofi"
    assert len(set(names.values())) == 4

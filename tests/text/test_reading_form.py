from vstory.text.style import anonymise, for_a_reader, with_names, without_placeholders


def test_a_reader_gets_capitals_punctuation_and_names():
    passage = for_a_reader("[male0] did n't go , so i said \" no ! \" then [female0] 's dog left .")
    assert with_names(passage, {"[male0]": r"\1 van Dijk"}) == (
        r"""\1 van Dijk didn't go, so I said "no!" Then [female0]'s dog left."""
    )


def test_names_become_the_placeholders_of_their_slots():
    story = ["Then Mary met Peter in Paris.", "Xiu smiled. She knew John Smith."]
    assert anonymise(story, ["John Smith", "Xiu", "Mary"], numbered=True)[0] == [
        "Then [female2] met [male3] in Paris.",
        "[female1] smiled. She knew [male0].",
    ]
    assert anonymise(story[:1], [], numbered=False)[0] == ["Then [female] met [male] in Paris."]


def test_a_reader_gets_a_name_for_every_placeholder():
    story = ["[female0] met [female1] in [location] [location] .", "[male] saw [female1] ."]
    assert without_placeholders(story, {"[female0]": "Ann"}) == [
        "Ann met Mia in town .",
        "Tom saw Mia .",
    ]

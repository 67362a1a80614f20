"""Layouts, ids, and all that can go wrong between a predictions file and its references."""

import json

import pandas as pd
import pytest

from tests.builders import vwp_row, write_csv, write_labels, write_lines, write_vist, write_vwp
from vstory.metrics import InputError, score

QUICK = "bleu,rouge_l,cider,cm"
REFERENCES = {
    "7": ["the dog ran . it was fun .", "a dog ran ."],
    "8": ["we ate , then left . café !"],
}
TOLD = {7: ["the dog sat .", "it was fun ."], 8: ["we ate , then slept .", "café !"]}
WHOLE = {key: " ".join(passages) for key, passages in TOLD.items()}

LAYOUTS = {
    "ours": "".join(json.dumps({"id": k, "passages": v}) + "\n" for k, v in TOLD.items()),
    "AREL lines": "".join(f"{k}\t{v}\n" for k, v in WHOLE.items()) + "7\ta later story\n",
    "AREL JSON": json.dumps({k: [v] for k, v in WHOLE.items()}),
    "challenge": json.dumps(
        {
            "team_name": "t",
            "output_stories": [
                {"album_id": str(k), "photo_sequence": ["1"], "story_text_normalized": v}
                for k, v in WHOLE.items()
            ],
        },
        indent=1,
    ),
    "COCO": json.dumps([{"id": 99, "image_id": k, "caption": v} for k, v in WHOLE.items()]),
    "CSV": "id,story\n" + "".join(f'{k},"{v}"\n' for k, v in WHOLE.items()),
    "pandas": "id,passages\n" + "".join(f'{k},"{v}"\n' for k, v in TOLD.items()),
    "typed CSV": "id, story\n" + "".join(f'{k}, "{v}"\n' for k, v in WHOLE.items()),
    "spreadsheet": "Results;;\n\nID;Passage 1;Passage 2\n"
    + "".join(f"{k}.0;{';'.join(v)}\n;;\n" for k, v in TOLD.items()),
}


def one(stories, references=REFERENCES, **options):
    return score({"s": stories}, references, **{"metrics": QUICK} | options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_scores(tmp_path, layout, encoding):
    (tmp_path / "s").write_text(
        LAYOUTS[layout], encoding, newline="\n" if encoding == "utf-8" else "\r\n"
    )
    assert one(tmp_path / "s").systems == one(TOLD).systems


def test_references_come_in_those_layouts_too(tmp_path):
    pairs = [(key, text) for key, texts in REFERENCES.items() for text in texts]
    coco = {
        "annotations": [{"id": n, "image_id": k, "caption": t} for n, (k, t) in enumerate(pairs)]
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    table = write_csv(tmp_path / "r.csv", [{"id": key, "reference": text} for key, text in pairs])
    for file in (tmp_path / "coco.json", table):
        assert (one(TOLD, file).systems, one(TOLD, file).signature) == (
            one(TOLD).systems,
            one(TOLD).signature,
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no story"),
        ("<html>404</html>", "line 1: is in no layout"),
        ('{"id": 7, "passages": ["a"]}\n{"id": 8, "pass', "line 2, column 11: not valid JSON"),
        ('{"id": 7, "passages": [1]}', "line 1: the story is neither"),
        ('{"id": 7, "passages": null}', "line 1: the story is neither"),
        ('{"passages": ["a"]}', "line 1: has no id"),
        ('{"id": 7, "passages": ["a"], "version": 2}', "line 1: has format version 2"),
        ("[1]", "item 1: is no JSON object"),
        ("id,story\n7,a, b\n", "row 2: more cells than the header"),
        ('id,story\n7,"a b\n8,c\n', "row 2: a quote is never closed"),
        ('{"7": "a", "7.0": "b", "8": "c"}', "1 id is duplicated with different stories: 7"),
        ('{"7": "a", "7": "b", "8": "c"}', "1 id is duplicated with different stories: 7"),
        ('{"1": "a"}', r"none of its ids \(1\)"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "s").write_text(text)
    with pytest.raises(InputError, match=message):
        one(tmp_path / "s")


def test_a_subset_is_scored_only_when_asked_and_is_marked():
    with pytest.raises(InputError, match=r"(?s)missing for 1 of 2 ids: 8\..*--subset"):
        one({7: "a"})
    scores = score({"all": TOLD, "few": {7: "a"}}, REFERENCES, metrics=QUICK, subset=True)
    assert (scores.ids, "subset:1/2" in scores.signature) == (["7"], True)
    assert "subset" not in one(TOLD, subset=True).signature


def test_unknown_ids_are_counted_and_listed():
    scores = one(TOLD | {"7": TOLD[7], 9: "a", 10: "b"})
    assert scores.systems == one(TOLD).systems
    assert scores.notes[0] == "s: 2 unknown ids, not scored: 9, 10."
    assert not any("duplicate" in note for note in scores.notes)  # it is the same story


def test_one_item_has_no_cider():
    scores = one({7: "a dog"}, {7: ["a dog"]})
    assert "cider" not in scores.systems["s"]
    assert any("CIDEr is left out" in note for note in scores.notes)


CASED = {7: "The dog sat. It was fun.", 8: "We ate, then slept. Café!"}


@pytest.mark.parametrize(
    "stories",
    [
        CASED,
        WHOLE | {8: "We ate , then slept . café !"},
        {key: text.lower() for key, text in CASED.items()},
        {key: text.upper() for key, text in WHOLE.items()},
        {key: text.replace(" ", "\xa0") for key, text in WHOLE.items()},
    ],
)
def test_text_as_people_write_it_scores_as_its_normalised_twin(stories):
    assert (one(stories).systems, one(stories).notes) == (one(TOLD).systems, one(TOLD).notes)
    assert "normalised:yes" in one(stories).signature
    assert "normalised:no" in one(TOLD).signature
    assert one(TOLD, stories).systems["s"]["bleu_4"] == pytest.approx(100)


@pytest.mark.parametrize(("typed", "spaced"), [("didn't", "did n't"), ("end.", "end .")])
def test_one_word_a_story_in_another_form_is_normalised_too(typed, spaced):
    story = "we went to the park and sat down . " * 8
    scores = one({7: story + typed}, {7: [story + spaced]})
    assert scores.systems["s"]["bleu_4"] == pytest.approx(100)


def test_a_blank_is_no_reference():
    padded = {key: [*texts, ""] for key, texts in REFERENCES.items()} | {"9": [" "]}
    scores = one(TOLD | {9: "we ran ."}, padded)
    assert scores.systems == one(TOLD).systems
    assert "Text metrics leave out 1 sequence with no reference story." in scores.notes


def test_text_is_scored_as_given_only_on_request():
    scores = one(CASED, normalise=False)
    assert scores.systems["s"]["bleu_1"] < one(CASED).systems["s"]["bleu_1"]
    assert any("s: not in lower case" in note for note in scores.notes)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (
            lambda text: text.replace(".", "").replace("!", ""),
            "only one of it and the references has punctuation",
        ),
        (
            lambda text: f"[male0] {text}",
            "has placeholders like [male0], but the references have no",
        ),
        (lambda text: f" {text}", "stray spaces"),
        (lambda text: "", "2 stories are empty"),
    ],
)
def test_a_score_is_never_silently_low(change, warning):
    assert warning not in " ".join(one(WHOLE).notes)
    assert warning in " ".join(one({key: change(text) for key, text in WHOLE.items()}).notes)


def test_one_file_may_hold_both_sides(tmp_path):
    rows = [
        {"id": k, "story": "x", "prediction": WHOLE[k], "references": REFERENCES[str(k)]}
        for k in TOLD
    ]
    for file in (
        write_lines(tmp_path / "both.jsonl", rows),
        write_csv(tmp_path / "both.csv", rows),
    ):
        assert one(file, file).systems == one(TOLD).systems


def test_other_references_give_another_signature():
    assert one(TOLD, REFERENCES | {"8": ["we ate ."]}).signature != one(TOLD).signature


class TestDataSets:
    @pytest.fixture
    def vist(self, tmp_path):
        write_vist(tmp_path, {1: (90, [1, 2]), 2: (90, [1, 2]), 3: (90, [3, 4]), 4: (91, [5, 6])})
        write_vist(tmp_path, {5: (90, [7, 8])}, "train")
        return tmp_path

    @pytest.fixture
    def vwp(self, tmp_path):
        passages = ["[male0] sat .", "[female0] joined him .", "she left ."]
        write_vwp(tmp_path, [vwp_row(n, n, "test", passages=passages) for n in (1, 2, 3)])
        write_labels(tmp_path, {1: ["0", "01", "1"], 2: ["0", "0", "0"], 3: ["", "", ""]})
        return tmp_path, dict.fromkeys((1, 2, 3), passages)

    def test_a_passage_too_many_is_not_cut(self, vwp):
        folder, stories = vwp
        with pytest.raises(InputError, match="3 images but 4 passages"):
            one(stories | {2: [*stories[2], "bye ."]}, folder)

    def test_a_storys_id_stands_for_its_sequence(self, vist):
        scores = one({1: "a", 3: "b", 4: "c"}, vist)
        assert "group:sequence|refs:1.33|items:3" in scores.signature
        assert one({2: "a", 3: "b", 4: "c"}, vist).systems == scores.systems

    def test_an_albums_first_story_meets_all_its_references_in_that_split(self, vist):
        scores = one({3: "part 0 of story 1 .", 1: "x", 4: "y"}, vist, group="album")
        assert "group:source|refs:2.00|items:2" in scores.signature
        assert one({90: "part 0 of story 1 .", 91: "y"}, vist).systems == scores.systems

    def test_the_challenges_photos_name_the_sequence(self, vist):
        told = [(90, [1, 2]), (90, [3, 4]), (91, [5, 6])]
        stories = [
            {"album_id": a, "photo_sequence": p, "story_text_normalized": str(p)} for a, p in told
        ]
        (vist / "s.json").write_text(json.dumps({"output_stories": stories}))
        assert "group:sequence|refs:1.33|items:3" in one(vist / "s.json", vist).signature

    def test_labels_give_cm_and_the_errors(self, vwp):
        folder, stories = vwp
        scores = one(stories, folder, metrics="cm,errors")
        expected = {
            "cm": 250 / 3,
            "cm_strict": 200 / 3,
            "too_few": 0,
            "too_many": 0.5,
            "wrong": 0.5,
        }
        assert scores.systems["s"] == pytest.approx(expected)
        assert scores.per_story("s")["3"] == {}
        assert "CM leaves out 1 of 3 stories" in scores.notes[0]

    def test_real_names_meet_references_with_real_names(self, vwp):
        folder, stories = vwp
        named = dict.fromkeys(stories, ("Tom sat.", "Zoë joined him.", "She left."))
        assert any("--names" in note for note in one(named, folder).notes)
        scores = one(named, folder, names=True).systems["s"]
        assert scores == one(stories, folder).systems["s"] | {"cm_named": scores["cm"]}

    def test_swapped_names_cost_points_in_cm_named_alone(self, vwp):
        folder, stories = vwp
        write_labels(folder, {1: ["0", "01", "1"]})
        right = ["Tom sat.", "Tom met Zoë.", "Zoë left."]
        swapped = ["Zoë sat.", "Zoë met Tom.", "Tom left."]
        lines = [
            {"id": key, "passages": told, "names": {"[male0]": "Tom", "[female0]": "zoë"}}
            for key, told in stories.items()
        ]
        systems = {
            "right": dict.fromkeys(stories, right),
            "swapped": dict.fromkeys(stories, swapped),
            "strangers": dict.fromkeys(stories, ("Bob sat.", "Bob met Eve.", "Eve left.")),
            "placeholders": stories,
            "with names": write_lines(folder / "named.jsonl", lines),
        }
        scores = score(systems, folder, metrics="cm").systems.values()
        assert [system["cm"] for system in scores] == [100] * 5
        named = [system.get("cm_named") for system in scores]
        assert named == pytest.approx([100, 100 / 3, 100 / 3, None, 100])

    def test_cm_named_is_never_above_cm(self, vwp):
        folder, stories = vwp
        write_labels(folder, {1: ["0", "", ""]})
        scores = one(dict.fromkeys(stories, ("It rained.", "Bob ran.", "Bob hid.")), folder)
        assert scores.systems["s"]["cm_named"] == scores.systems["s"]["cm"] == 0

    def test_too_few_passages_are_refused_or_skipped_never_cut(self, vwp):
        folder, stories = vwp
        file = write_lines(
            folder / "s.jsonl",
            ({"id": k, "passages": v[: 2 if k == 2 else 3]} for k, v in stories.items()),
        )
        with pytest.raises(InputError, match=r"line 2 \(story 2\): 3 images but 2 passages"):
            one(file, folder)
        scores = score({"s": file, "whole": stories}, folder, metrics="cm", on_bad_story="skip")
        assert scores.systems["s"] == scores.systems["whole"] == {"cm": 100, "cm_strict": 100}
        assert any("CM skips 1 story: 2" in note for note in scores.notes)
        assert "|cm-items:1|" in scores.signature

    def test_other_labels_give_another_signature(self, vwp):
        folder, stories = vwp
        before = one(stories, folder).signature
        write_labels(folder, {1: ["0", "01", "1"], 2: ["0", "0", "1"], 3: ["", "", ""]})
        assert one(stories, folder).signature != before

    @pytest.mark.parametrize("empty", ["", [], ["", "", ""]])
    def test_an_empty_story_is_scored(self, vwp, empty):
        folder, stories = vwp
        assert one(stories | {2: empty}, folder).systems["s"]["cm"] == 50

    def test_whole_texts_have_no_cm(self, vwp):
        folder, stories = vwp
        scores = one({key: " ".join(passages) for key, passages in stories.items()}, folder)
        assert "cm" not in scores.systems["s"]
        assert any("not cut into passages" in note for note in scores.notes)

    def test_a_test_split_without_stories_has_cm_alone(self, vwp):
        folder, stories = vwp
        write_vwp(folder, [vwp_row(n, n, "test", passages=[]) for n in (1, 2, 3)])
        scores = one(stories, folder)
        assert set(scores.systems["s"]) == {"cm", "cm_strict"}
        assert any("Text metrics are left out" in note for note in scores.notes)


@pytest.mark.parametrize("name", ["s.xlsx", "s.parquet", "s.csv.gz", "s.jsonl.gz"])
def test_workbooks_parquet_and_gzip_are_read(tmp_path, name):
    frame, file = pd.DataFrame({"id": list(TOLD), "passages": list(TOLD.values())}), tmp_path / name
    if "jsonl" in name:
        frame.to_json(file, orient="records", lines=True)
    else:
        getattr(frame, {"xlsx": "to_excel", "parquet": "to_parquet"}.get(name[2:], "to_csv"))(file)
    assert score(file, REFERENCES, metrics=QUICK).systems == one(TOLD).systems


def test_a_file_with_both_sides_needs_no_ids(tmp_path):
    rows = [{"prompt": "go", "predict": WHOLE[k], "label": REFERENCES[str(k)]} for k in TOLD]
    both, options = write_lines(tmp_path / "s.jsonl", rows), {"reference_field": "label"}
    assert one(both, both, **options).systems == one(TOLD).systems
    twin = write_lines(tmp_path / "twin.jsonl", rows)
    assert (
        score([both, twin], both, metrics=QUICK, **options).systems["twin"]
        == one(TOLD).systems["s"]
    )
    with pytest.raises(InputError, match=r"twin\.jsonl: has no ids, and does not hold the same"):
        score([both, write_lines(twin, rows[::-1])], both, metrics=QUICK, **options)
    with pytest.raises(InputError, match="has no id field"):
        one(both)


@pytest.mark.parametrize(
    "line",
    ["Failed to obtain answer via API.", "I'm sorry, but I can't identify people here.", "-"],
)
def test_a_repeated_failure_line_is_counted_and_quoted(line):
    stories = {n: f"we went to place {n} . it was a fine day ." for n in range(60)}
    notes = one(stories | {3: line, 9: line}, stories).notes
    assert any(f'2 stories are the same line, "{line}": 3, 9.' in note for note in notes)
    assert not any("same line" in note for note in one(stories | {3: stories[9]}, stories).notes)


def test_scores_print_as_a_table_and_turn_into_a_data_frame():
    scores = one(TOLD, metrics="rouge_l")
    value = scores.systems["s"]["rouge_l"]
    assert repr(scores).splitlines()[2].split() == ["s", f"{value:.2f}"]
    assert scores.to_dataframe().loc["s", "rouge_l"] == value
    assert scores.to_dataframe(per_story=True).loc["s", "8"].to_dict() == scores.per_story("s")["8"]

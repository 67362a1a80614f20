"""Files as other tools write them: the right reading or a message, never a wrong score."""

import json

import pytest

from tests.builders import write_csv, write_lines, write_vist
from vstory.metrics import InputError, score
from vstory.text.raw_answers import clean, marks

TOLD = {
    1: ["we went out .", "it was cold .", "we ate lunch ."],
    2: ["the dog ran .", "he found a stick .", "he slept ."],
}
WHOLE = {key: " ".join(passages) for key, passages in TOLD.items()}
HUMAN = {
    1: ["we drove out . it was wet . we ate cake .", "it was cold . we swam . then we left ."],
    2: ["a dog ran . he found a ball . he ate it .", "the dog sat . we ran . then he slept ."],
}


def one(stories, references=HUMAN, **options):
    return score({"s": stories}, references, **{"metrics": "bleu,rouge_l,cider"} | options)


def saved(folder, value, name="s.json"):
    (folder / name).write_text(value if isinstance(value, str) else json.dumps(value, indent=1))
    return folder / name


def rows(**fields):
    return [{"story_id": k} | {name: each[k] for name, each in fields.items()} for k in TOLD]


FIRST = {key: texts[0] for key, texts in HUMAN.items()}
PREDICTIONS = {
    "beside the human text": rows(text=FIRST, predicted_story=WHOLE),
    "beside a prompt": rows(prompt=FIRST, story=WHOLE, generated_at={1: "May", 2: "June"}),
    "a model's output": rows(story=FIRST, model_output=WHOLE, ground_truth=FIRST),
    "whole and cut": rows(text=WHOLE, passages=TOLD),
    "repeated for each photo": [
        {"story_id": k, "photo_order": n, "text": f"part {n} of it .", "generated": WHOLE[k]}
        for k in TOLD
        for n in range(3)
    ],
    "a passage per row": [
        {"story_id": k, "image_id": 9, "photo_order": n, "text": TOLD[k][n]}
        for n in (2, 0, 1)
        for k in TOLD
    ],
    "[SEP]": {key: " [SEP] ".join(passages) for key, passages in TOLD.items()},
    "<sep>": {key: "<sep>".join(passages) + "<sep>" for key, passages in TOLD.items()},
    "by album and photos": {k: {"11_12": f" {WHOLE[k]}", "13_12": "another ."} for k in TOLD},
    "album before photos": {f"{key}_11_12_13": text for key, text in WHOLE.items()},
    "records under ids": {key: [{"caption": text}] for key, text in WHOLE.items()},
    "beside settings": {"model": "m", "results": rows(story=WHOLE)},
    "a list as text": {key: str(passages) for key, passages in TOLD.items()},
}


@pytest.mark.parametrize("layout", PREDICTIONS)
def test_predictions_are_read_rightly_without_a_warning(tmp_path, layout):
    scores = one(saved(tmp_path, PREDICTIONS[layout]))
    assert (scores.systems, scores.notes) == (one(TOLD).systems, [])


@pytest.mark.parametrize("field", ["caption", "captions", "stories", "gt", "target"])
def test_a_list_of_references_is_not_glued(tmp_path, field):
    assert one(TOLD, saved(tmp_path, rows(**{field: HUMAN}))).systems == one(TOLD).systems


@pytest.mark.parametrize("names", [("reference", "reference2"), ("ref_1", "ref_2", "ref_3")])
def test_numbered_columns_of_references_all_count(tmp_path, names):
    cells = [{"id": k} | dict(zip(names, [*v, ""], strict=False)) for k, v in HUMAN.items()]
    assert one(TOLD, write_csv(tmp_path / "r.csv", cells)).systems == one(TOLD).systems


def test_numpy_writes_lists_without_commas(tmp_path):
    cells = {key: f"[{a!r}\n {b!r}]" for key, (a, b) in HUMAN.items()}
    file = write_csv(tmp_path / "r.csv", rows(references=cells))
    assert one(TOLD, file).systems == one(TOLD).systems


def test_a_list_that_could_be_references_or_passages_is_refused(tmp_path):
    file = saved(tmp_path, rows(text=HUMAN))
    with pytest.raises(InputError, match="list in text could be several references"):
        one(TOLD, file)
    assert one(TOLD, file, reference_field="text").systems == one(TOLD).systems
    assert "refs:1.00" in one(TOLD, saved(tmp_path, rows(text=TOLD))).signature


@pytest.mark.parametrize(
    "names",
    [("text", "model_story"), ("story", "text"), ("pred_greedy", "pred_beam"), ("pred", "pred2")],
)
def test_two_fields_that_could_be_the_story_are_named(tmp_path, names):
    file = saved(tmp_path, rows(**dict(zip(names, (FIRST, WHOLE), strict=True))))
    with pytest.raises(InputError, match=f"{' and '.join(names)} could each be the story"):
        one(file)
    assert one(file, text_field=names[1]).systems == one(TOLD).systems


def test_unknown_fields_are_listed_and_can_be_named(tmp_path):
    lines = [{"key": k, "reply": {"choices": [{"content": text}]}} for k, text in WHOLE.items()]
    nested = write_lines(tmp_path / "s.jsonl", lines)
    table = saved(
        tmp_path, "Row No\tAnswer\tms\n" + "".join(f"{k}\t{t}\t9\n" for k, t in WHOLE.items()), "t"
    )
    for file, fields in ((nested, "key, reply.choices.0.content"), (table, "row_no, answer, ms")):
        for options in ({}, {"id_field": "nothing"}):
            with pytest.raises(InputError, match=f"Its fields are: {fields}"):
                one(file, **options)
        options = {"id_field": "key,Row No", "text_field": "reply.choices[0].content,Answer"}
        assert one(file, **options).systems == one(TOLD).systems


def test_a_chats_prompts_are_no_part_of_its_story(tmp_path):
    asked = {"role": "user", "content": "tell a story about these pictures ."}
    lines = [
        {"id": key, "messages": [asked, {"role": "assistant", "content": text}]}
        for key, text in WHOLE.items()
    ]
    file = write_lines(tmp_path / "s.jsonl", lines)
    assert one(file, text_field="messages.content").systems == one(TOLD).systems


def test_ids_that_are_off_by_one_are_refused_even_for_a_subset():
    with pytest.raises(InputError, match="start at 0, but the references' at 1"):
        one({key - 1: text for key, text in WHOLE.items()}, subset=True)


@pytest.mark.parametrize(
    ("stories", "message"),
    [({"7" * 5000: "a"}, "limit of 1,000 characters"), ({1: "a " * 100_000}, "50,000 words")],
)
def test_limits_are_named(stories, message):
    with pytest.raises(InputError, match=message):
        one(stories)


@pytest.mark.parametrize(
    ("shape", "mark"),
    [
        ("Let me plan.\n</think>\n\n{} {} {}", "</think>"),
        ("<thought>i should be brief .</thought>{} {} {}", "</think>"),
        ("[THINK]Hm.[/THINK]{} {} {}<seed:think>And now", "</think>"),
        ("<|begin_of_thought|>Hm.<|end_of_thought|>{} {} {}", "</think>"),
        ("\u25c1think\u25b7Hm.\u25c1/think\u25b7{} {} {}", "</think>"),
        ("<think>Hm.</think><answer>{} {} {}</answer>", "</think>"),
        ("# A Day\n\n**Image 1:** {}\n\n**Image 2:** {}\n\n**Image 3:** {}", "Image 1:"),
        ("**A Day**\n\n### Picture 1\n{}\n\n### Picture 2\n{}\n### Picture 3\n{}", "headings"),
        (
            "Sure! Here's a short story:\n\n1. {}\n2. {}\n3. {}\n\nLet me know if it fits!",
            "preface",
        ),
        ("USER: <image> Tell a story. ASSISTANT: {} {} {}</s>", "the prompt"),
        ("{} {} {}<|im_end|>", "special tokens"),
        ("startseq {} {} {} endseq", "special tokens"),
        ("user\nTell a story.\nmodel\n{} {} {}", "the prompt"),
        ("<bos><start_of_turn>user\nGo.<end_of_turn>\n<start_of_turn>model\n{} {} {}", "prompt"),
        ("<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>{} {} {}", "think"),
        ("Story: {} {} {}", "preface"),
        ("1. {} 2. {} 3. {}", "labels"),
        ("{}\\n{}<br/>{}", "breaks"),
        ("{} | {} ||| {}", "breaks"),
        ('{{"story": "Image 1: {}\\nImage 2: {}\\nImage 3: {}"}}', "labels"),
        ('```json\n{{"story": ["{}", "{}", "{}"]}}\n```', "code fences"),
    ],
)
def test_a_raw_answer_gets_a_warning_or_is_cleaned(shape, mark):
    raw = {key: shape.format(*passages) for key, passages in TOLD.items()}
    assert any(mark in note and "--clean" in note for note in one(raw, normalise=True).notes)
    cleaned = one(raw, clean=True)
    assert (cleaned.systems, cleaned.notes) == (one(TOLD).systems, [])
    assert "cleaned:yes" in cleaned.signature


@pytest.mark.parametrize(
    "story",
    [
        "We were #1. Here is the cake: [male] ate <unk>.",
        "Part of it, 2 * 3, was - odd.",
        "She counted. 3. 2. 1. Go! It was a story: the model won.",
        "Would you like some tea? Ann asked.",
        "We met.\nI hope this lasts forever.",
    ],
)
def test_a_plain_story_has_no_marks(story):
    assert (marks(story), clean(story)) == ([], [story])


def test_pieces_of_words_are_joined_and_python_data_is_named():
    assert clean("the wat@@ er was co ##ld .") == ["the water was cold ."]
    assert marks("('a .', 'b .')") == marks("b'a .'") == ["JSON or Python data"]


@pytest.mark.parametrize(
    ("stories", "warning"),
    [
        (FIRST, "100% of its stories equal one of their references"),
        (WHOLE | {2: "NaN"}, "1 story is empty: 2"),
        (HUMAN, "far longer than the references"),
        ({key: passages[0] for key, passages in TOLD.items()}, "far shorter"),
        ({1: "我们早上去了河边。水很冷。", 2: "เราไปทะเลสาบตอนเช้า"}, "Segment both sides"),
    ],
)
def test_a_suspect_file_gets_one_warning(stories, warning):
    assert sum(warning in note for note in one(stories).notes) == 1


class TestSequences:
    @pytest.fixture
    def sis(self, tmp_path):
        stories = {1: (90, [11, 12]), 2: (90, [11, 12]), 3: (90, [13, 14]), 90: (1, [15, 16])}
        return write_vist(tmp_path, stories | {5: (91, [17, 18])})

    def by_story(self, *stories):
        return {n: f"part 0 of story {n} . part 1 of it ." for n in stories}

    def test_a_sis_file_is_its_folder(self, tmp_path, sis):
        told = self.by_story(1, 3, 90, 5)
        file, folder = one(told, sis), one(told, tmp_path)
        assert (file.systems, file.signature) == (folder.systems, folder.signature)

    def test_photos_name_a_sequence(self, tmp_path, sis):
        told, albums = self.by_story(1, 3, 90, 5), (90, 90, 1, 91)
        photos = [(11, 12), (13, 14), (15, 16), (17, 18)]
        each = list(zip(albums, photos, told.values(), strict=True))
        links = [
            {"image1": f"https://x.org/{a}.jpg", "image2": f"{b}.png", "story": text}
            for _, (a, b), text in each
        ]
        for given in (
            write_csv(tmp_path / "links.csv", links),
            {f"{album}_{a}_{b}": text for album, (a, b), text in each},
            {f"{a};{b}": text for _, (a, b), text in each},
            saved(tmp_path, [{"images": list(p), "story": text} for _, p, text in each]),
        ):
            assert one(given, sis).systems == one(told, sis).systems

    def test_an_album_with_the_number_of_a_story_is_still_an_album(self, sis):
        told = dict(zip((90, 1, 91), self.by_story(1, 90, 5).values(), strict=True))
        assert one(told, sis).systems == one(self.by_story(1, 90, 5), sis, group="album").systems

    def test_albums_are_paired_on_the_sequence_that_all_share(self, sis):
        systems = {"all": self.by_story(1, 3, 90, 5), "few": self.by_story(3, 90, 5)}
        systems["all"][1] = "nothing like it at all . no , not at all ."
        scores = score(systems, sis, metrics="bleu", group="album")
        assert (scores.systems["all"], scores.notes) == (scores.systems["few"], [])
        assert "|sequences:" in scores.signature
        systems["all"].pop(3)
        assert "share no sequence" in score(systems, sis, metrics="bleu", group="album").notes[0]

    def test_only_a_differing_duplicate_gets_a_warning(self, sis):
        told = self.by_story(1, 3, 90, 5)
        assert one(told | {2: told[1]}, sis).notes == []
        assert "1 duplicate" in one(told | {2: "another ."}, sis).notes[0]


def test_six_published_files_are_read_as_they_are(real_data):
    folder = real_data / "systems"
    expected = {"tapm": 7.85, "arel": 8.95, "tapm_no_adaptation": 6.18, "mcsm": 5.66}
    expected |= {"llava": 1.86, "pr_vist": 5.10}
    files = [next(folder.glob(f"{name}.*")) for name in expected]
    sis = folder / "sis/test.story-in-sequence.json"
    scores = score(files, sis, metrics="bleu", subset=True)
    assert {name: round(row["bleu_4"], 2) for name, row in scores.systems.items()} == expected
    assert "refs:2.94|items:1001" in scores.signature

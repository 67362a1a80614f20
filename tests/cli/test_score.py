import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.builders import write_lines
from vstory.cli.main import app
from vstory.core.errors import InputError

WORDS = "apple boat cake drum egg fork goat hat".split()


def vstory(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def arguments(tmp_path):
    def system(name, right):
        lines = (
            {"id": n, "passages": [f"a {w if n < right else 'x'} fell ."]}
            for n, w in enumerate(WORDS)
        )
        return write_lines(tmp_path / f"{name}.jsonl", lines)

    files = [system("new-0", 8), system("new-1", 6), system("old-0", 0)]
    return [*files, "--references", system("references", 8), "--metrics", "rouge_l"]


def test_json_names_systems_by_stem(arguments):
    result = json.loads(vstory("score", *arguments, "--json").stdout)
    assert set(result) == {"signature", "systems"}
    assert result["systems"]["old-0"] == {"rouge_l": pytest.approx(75)}


def test_seeds_intervals_a_test_and_each_story(arguments, tmp_path):
    options = ["--seeds", "--baseline", "old", "--per-story", tmp_path / "each.jsonl", "--json"]
    result = json.loads(vstory("score", *arguments, *options).stdout)
    estimate = result["estimates"]["new"]["rouge_l"]
    assert (estimate["value"], estimate["spread"]) == pytest.approx((96.875, 6.25 / 2**0.5))
    assert estimate["low"] < estimate["value"] < estimate["high"]
    assert result["tests"]["new"]["old"]["rouge_l"]["value"] == pytest.approx(21.875)
    assert result["tests"]["new"]["old"]["rouge_l"]["p"] > 0.05  # old-0 may be an unlucky seed
    lines = [json.loads(line) for line in (tmp_path / "each.jsonl").read_text().splitlines()]
    assert lines[15] == {"system": "new-1", "id": "7", "rouge_l": pytest.approx(75)}


def test_a_file_without_a_seeds_number_is_a_fixed_system(arguments, tmp_path):
    arguments[2] = arguments[2].rename(tmp_path / "old.jsonl")
    result = vstory("score", *arguments, "--seeds", "--baseline", "old", "--json").stdout
    assert json.loads(result)["tests"]["new"]["old"]["rouge_l"]["p"] < 0.05


def test_a_run_is_not_fixed_just_because_one_seed_has_no_number(arguments, tmp_path):
    options = ["--seeds", "--baseline", "old", "--json"]
    numbered = json.loads(vstory("score", *arguments, *options).stdout)["tests"]
    arguments[0] = arguments[0].rename(tmp_path / "new.jsonl")
    assert json.loads(vstory("score", *arguments, *options).stdout)["tests"] == numbered


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("text", "75.00"),
        ("markdown", "| old-0 | 75.00 |"),
        ("csv", "old-0,75."),
        ("latex", "old-0 & 75.00"),
    ],
)
def test_every_table_carries_the_signature(arguments, kind, row):
    table = vstory("score", *arguments, "--format", kind).stdout
    assert row in table
    assert "protocol:vist" in table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metrics", "blue"], "Did you mean 'bleu'?"),
        (["--protocol", "x"], "Use one of: vist, coco."),
        (["--baseline", "old"], "Did you mean 'old-0'?"),
        (["--metrics", "cm"], "none of the metrics is defined"),
        (["--group", "album"], "grouped by its own ids"),
        (["--per-story", "old-0.jsonl"], "is one of the inputs"),
        (["nowhere.jsonl"], "nowhere.jsonl: no such file"),
    ],
)
def test_mistakes_get_a_message(arguments, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=re.escape(message)):
        vstory("score", *arguments, *options)


def test_a_table_for_a_paper(arguments):
    options = ["--baseline", "old-0", "--all-pairs", "--controls", "--format", "markdown"]
    options += ["--rename", "new-0=Ours", "--rename", "rouge_l=R-L", "--columns", "rouge_l"]
    table = vstory("score", *arguments, *options).stdout
    assert table.startswith("| system | R-L |")
    # Eight stories differ, so p is 2/256, and three times that by Holm.
    assert "| Ours | **100.00**\\* |" in table
    assert "| Ours | old-0 | +25.00 (0.023) |" in table
    assert "| old-0 | 75.00†wc |" in table
    assert "c, the constant story" in table
    assert "| control_wrong_images_new-0 | 75.00 |" in table


def test_all_pairs_in_json_with_imported_scores(arguments, tmp_path):
    marks = {"new-0": 1, "new-1": 2, "old-0": 3}
    lines = ({"system": s, "id": n, "faults": v} for s, v in marks.items() for n in range(8))
    options = ["--scores", write_lines(tmp_path / "judge.jsonl", lines), "--all-pairs", "--json"]
    done = vstory("score", *arguments, *options, "--set", "faults.lower_is_better=true")
    test = json.loads(done.stdout)["tests"]["new-1"]["old-0"]["faults"]
    assert test == {"value": -1, "p": 2 / 256, "p_holm": 6 / 256}


def judged(folder, marks, stories):
    """Arguments for systems that differ only in a judge's mark for each story."""
    told = [{"id": n, "story": f"story {n} ."} for n in range(stories)]
    lines = ({"system": s, "id": n, "mark": m} for s, m in marks.items() for n in range(stories))
    return [
        *(write_lines(folder / f"{name}.jsonl", told) for name in marks),
        *("--references", write_lines(folder / "references.jsonl", told), "--metrics", ""),
        *("--scores", write_lines(folder / "judge.jsonl", lines), "--all-pairs"),
    ]


def test_sixty_systems_are_told_apart(tmp_path):
    arguments = judged(tmp_path, {f"s{n}": n for n in range(60)}, stories=40)
    tests = json.loads(vstory("score", *arguments, "--json").stdout)["tests"]
    corrected = [gaps["mark"]["p_holm"] for row in tests.values() for gaps in row.values()]
    assert (len(corrected), max(corrected) < 0.001) == (1770, True)


def test_only_the_winner_of_a_tie_in_print_is_starred(tmp_path):
    arguments = judged(tmp_path, {"near": 0.3116, "best": 0.3124, "far": 0.25}, stories=40)
    table = vstory("score", *arguments, "--format", "markdown").stdout
    assert "| near | **0.312** |" in table
    assert "| best | **0.312**\\*\\*\\* |" in table


def loaded_by(*arguments):
    script = (
        "import atexit, sys; from vstory.cli.main import main\n"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_scoring_needs_no_extra_and_help_loads_nothing_heavy(arguments):
    scoring = loaded_by("score", *arguments, "--metrics", "bleu,cider,non_redundancy,cm")
    assert "scipy" in scoring
    assert scoring.isdisjoint({"torch", "h5py", "dvc", "transformers"})
    assert loaded_by("--help").isdisjoint({"torch", "numpy", "pydantic"})

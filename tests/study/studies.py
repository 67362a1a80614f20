"""Small studies, and made-up ratings of them."""

import csv
import json
import re
from collections import defaultdict

from typer.testing import CliRunner

from tests.builders import vwp_row, write_lines, write_vwp
from vstory.cli.study import study as commands
from vstory.data.settings import CorpusSettings
from vstory.study.findings import find
from vstory.study.formats import Item, Key, read_raters
from vstory.study.making import Design, make_study

CRITERIA = ("relevance", "coherence", "expressiveness")
IDS = range(70001, 70009)


def write_data(folder):
    """Eight sequences of three pictures, each from its own film."""
    return write_vwp(folder, [vwp_row(i, i, "test", passages=["[male0] sat ."] * 3) for i in IDS])


def write_system(folder, name, passages, ids=IDS):
    return write_lines(folder / f"{name}.jsonl", [{"id": i, "passages": passages} for i in ids])


def new_study(folder, data, files, kind="pairwise", size=4, name="study", **options):
    """The first page, the key's file, and the key."""
    made = make_study(
        files, CorpusSettings(dir=str(data)), folder / f"{name}.html", Design(kind, size, **options)
    )
    return made.pages[0], made.key_file, made.key


def study(*arguments):
    """What `vstory study` prints, run in this process."""
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def real_stories(vwp):
    """The seven kinds of story in the VWP sample, and VWP's own in its anonymised form."""
    kinds = defaultdict(dict)
    for line in (vwp / "stories.jsonl").read_text("utf-8").splitlines():
        story = json.loads(line)
        if (story["prompt"], story["seed"]) == ("large", 42):
            author = story["author"].replace("human", "clasp_writers")
            kinds[author][str(story["story_id"])] = story["segments"]
    with (vwp / "vwp.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            passages = row["sep_story"].split("[SENT]")[:-1]
            kinds["human"][row["story_id"]] = [passage.strip() for passage in passages]
            kinds["anonymised"][row["story_id"]] = row["anonymised_story"].strip().split("  ")
    return dict(kinds)


def write_real(folder, stories, systems, ids=None):
    return [
        write_lines(
            folder / f"{system}.jsonl",
            [{"id": i, "passages": stories[system][i]} for i in ids or stories[system]],
        )
        for system in systems
    ]


def content_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text("utf-8"))[1])


def made_up_key(kind="pairwise", sequences=8, systems=("ours", "theirs"), films=None):
    """Pairwise, the first system is A in the odd items."""
    showings = [
        (n, shown)
        for n in range(sequences)
        for shown in ([systems[:: (-1) ** n]] if kind == "pairwise" else [(s,) for s in systems])
    ]
    items = {
        str(number): Item(
            sequence=f"s{n}", source=f"f{n % (films or sequences)}", systems=shown, passages=3
        )
        for number, (n, shown) in enumerate(showings, start=1)
    }
    return Key(study="abc", kind=kind, seed=0, systems=systems, items=items)


def votes(*choices):
    return {str(n): dict.fromkeys(CRITERIA, vote) for n, vote in enumerate(choices, start=1)}


def marks(too_few=(), too_many=(), wrong=()):
    return {"too_few": list(too_few), "too_many": list(too_many), "wrong": list(wrong)}


def write_ratings(path, rater, ratings, **changes):
    document = {"version": 1, "study": "abc", "rater": rater, "ratings": ratings}
    path.write_text(json.dumps(document | changes))
    return path


def findings_of(folder, key, by_rater):
    files = [write_ratings(folder / f"{n}.json", *pair) for n, pair in enumerate(by_rater.items())]
    return find(key, read_raters(files, key))

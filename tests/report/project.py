"""What the stages before the report leave in a project, made up or from real data."""

import csv
import json
from dataclasses import replace

from tests.builders import smooth_picture, write_lines
from vstory.core import paths
from vstory.core.boxes import Box
from vstory.core.files import hash_file
from vstory.core.settings import ScoreSettings
from vstory.data.formats import read_listing
from vstory.data.prepare import inspect
from vstory.data.records import Appearances, Character, Corpus, Image, Person, Sequence, Story
from vstory.data.settings import CorpusSettings
from vstory.report.embedding import write_thumbnails
from vstory.report.gathering import write_report_page
from vstory.report.panels import write_insight
from vstory.scoring import runs as scoring
from vstory.scoring.results import write_results
from vstory.training.history import Point, write_curves


def make_corpus(root, shown, names=("Tom", "Ann"), source="synthetic"):
    """`shown` is {sequence: the characters per image, as digits}. No `source` means no labels."""
    images = []
    for n in range(4):
        smooth_picture(n).save(path := root / f"{n}.png")
        images.append(Image(id=str(n), path=path.name, hash=hash_file(path), width=96, height=64))

    def sequence(name, frames, split):
        people = tuple(
            tuple(Person(character=n, box=Box(48 * int(n), 8, 48 * int(n) + 24, 64)) for n in each)
            for each in frames
        )
        return Sequence(
            id=name,
            images=tuple(map(str, range(len(frames)))),
            split=split,
            source=f"film {name}",
            scene=f"scene {name}",
            characters=tuple(Character(id=str(n), name=each) for n, each in enumerate(names)),
            appearances=source and Appearances(source=source, people=people, listed_only=True),
        )

    sequences = [sequence(name, frames, "test") for name, frames in shown.items()]
    sequences.append(sequence("train", ["0"] * 3, "train"))
    stories = [
        Story(id=s.id, sequence=s.id, passages=(f"it was day {s.id} .",) * len(s.images))
        for s in sequences
    ]
    return Corpus(images, sequences, stories)


def real_vwp(folder, authors, with_ids, others=18):
    """Some real sequences as a test split, with stories as written, and a run for each author."""
    corpus = inspect(folder, read_listing(folder)[1], CorpusSettings()).usable
    with (folder / "vwp.csv").open(encoding="utf-8") as file:
        written = {
            row["story_id"]: row["sep_story"].split("[SENT]") for row in csv.DictReader(file)
        }
    lengths = {each.id: len(each.images) for each in corpus.sequences}
    runs = {author: {} for author in authors}
    for line in map(json.loads, (folder / "stories.jsonl").read_text("utf-8").splitlines()):
        key = str(line["story_id"])
        if line["author"] in runs and len(line["segments"]) == lengths.get(key):
            runs[line["author"]].setdefault(key, line["segments"])
    *tested, trained = [s for s in corpus.sequences if all(s.id in run for run in runs.values())]
    tested = [s for n, s in enumerate(tested) if n < others or s.id in with_ids]
    sequences = [s.model_copy(update={"split": "test"}) for s in tested]
    sequences.append(trained.model_copy(update={"split": "train"}))
    stories = [
        Story(id=s.id, sequence=s.id, passages=[p.strip() for p in written[s.id][: len(s.images)]])
        for s in sequences
    ]
    runs = {name: {s.id: run[s.id] for s in tested} for name, run in runs.items()}
    return replace(corpus, sequences=sequences, stories=stories), runs


def falling(run):
    """A synthetic training: its training losses, and its validations."""
    points = [Point(n, "story", {"loss": 1 / n}, {"loss": 2 / n}) for n in (1, 2)]
    return points, points


def write_report(
    root,
    corpus,
    runs,
    insights=None,
    panels=(),
    tracks=None,
    *,
    training=falling,
    xent=None,
    about=None,
    names=None,
    **score,
):
    """In the working directory. `runs` is {run: {sequence: passages, or one text}}."""
    corpus.write(paths.CORPUS)
    tested = corpus.sequences_in("test")
    frames = {image for each in tested for image in each.images}
    images = [image for image in corpus.images if image.id in frames]
    write_thumbnails(paths.THUMBNAILS, root, images, [c for s in tested for c in s.characters])
    settings, scores = ScoreSettings(**score), {}
    for run, stories in runs.items():
        (file := paths.stories(run, 0)).parent.mkdir(parents=True, exist_ok=True)
        write_lines(
            file, ({"id": k, "passages": v, "names": names or {}} for k, v in stories.items())
        )
        own = (xent or {}).get(run)
        scores[run] = [scoring.score_run(run, file, corpus, settings, tracks, xent=own)]
        if run == "cast":
            scores[run] = [scoring.without_tracked_cm(run, scores[run][0])]
        if curves := training(run):
            write_curves(paths.steps(run, 0), curves[0])
            write_curves(paths.curves(run, 0), curves[1])
            write_insight(paths.insight(run, 0), (insights or {}).get(run))
    results = write_results(
        paths.RESULTS, scores, scoring.score_controls(corpus, settings, tracks), 200
    )
    write_report_page(results, scores, [0], list(panels), tracks, **(about or {}))
    return paths.PAGE.absolute(), json.loads((paths.RESULTS / "scores.json").read_text())

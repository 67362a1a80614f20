"""What the stages before the report leave in a project, made up."""

import json

from tests.builders import smooth_picture, write_lines
from vstory.core.boxes import Box
from vstory.core.files import hash_file
from vstory.corpus.records import Appearances, Character, Image, Person, Sequence, Story
from vstory.corpus.stored import Corpus
from vstory.metrics.settings import ScoreSettings
from vstory.pipeline import paths, scoring
from vstory.pipeline.reporting import write_report_page
from vstory.report.insights import write_insight
from vstory.report.results import write_results
from vstory.report.thumbnails import write_thumbnails
from vstory.training.curves import Point, write_curves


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


def write_report(root, corpus, runs, insights=None, panels=(), tracks=None, **score):
    """In the working directory. `runs` is {run: {sequence: passages}}."""
    corpus.write(paths.CORPUS)
    write_thumbnails(paths.THUMBNAILS, root, corpus.images)
    settings, scores = ScoreSettings(**score), {}
    for run, stories in runs.items():
        paths.stories(run, 0).parent.mkdir(parents=True, exist_ok=True)
        write_lines(paths.stories(run, 0), ({"id": k, "passages": v} for k, v in stories.items()))
        scores[run] = [scoring.score_run(run, paths.stories(run, 0), corpus, settings, tracks)]
        if run == "cast":
            scores[run] = [scoring.without_tracked_cm(run, scores[run][0])]
        points = [Point(n, "story", {"loss": 1 / n}, {"loss": 2 / n}) for n in (1, 2)]
        for path in (paths.curves(run, 0), paths.steps(run, 0)):
            write_curves(path, points)
        write_insight(paths.insight(run, 0), (insights or {}).get(run))
    results = write_results(
        paths.RESULTS, scores, scoring.score_controls(corpus, settings, tracks), 200
    )
    write_report_page(results, scores, [0], list(panels), tracks)
    return paths.PAGE.absolute(), json.loads((paths.RESULTS / "scores.json").read_text())

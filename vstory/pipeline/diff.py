"""`vstory diff`: what differs between two revisions of a project, and whether it mattered."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas
from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from tabulate import tabulate

from vstory.core import paths
from vstory.core.errors import InputError
from vstory.core.params import Params
from vstory.core.settings import ScoreSettings
from vstory.data.records import Corpus
from vstory.pipeline.validation import SECTIONS, read_section
from vstory.scoring.results import summarise
from vstory.scoring.scores import Scores, read_scores
from vstory.scoring.significance import LEVEL

WORKSPACE = "workspace"
_SHOWN = ("bleu_4", "meteor", "cider", "cm", "cm_strict", "cm_named", "xent", "xent_word")


@dataclass(frozen=True)
class Revision:
    """The settings and scores of a commit, an experiment or the workspace."""

    params: Params
    scores: dict[str, list[Scores]]  # by run, for each seed
    untrained: list[str]
    test_set: object  # its pictures and stories

    @classmethod
    def read(cls, name: str) -> Self:
        """Read the files of that revision from git and from DVC's cache. Nothing is run."""
        try:
            if name == WORKSPACE:
                return cls._from_folder(Path())
            files = DVCFileSystem(rev=name)
            with TemporaryDirectory() as folder:
                for path in (paths.PARAMS, paths.GRAPH, paths.CORPUS, paths.scores("", 0).parent):
                    files.get(path.as_posix(), str(folder / path), recursive=True)
                return cls._from_folder(Path(folder))
        except FileNotFoundError:
            cure = "Run `dvc repro` and commit dvc.lock, or fetch its results with `dvc pull`."
            raise InputError(f"{name}: has no scores in this project's cache.", cure) from None
        except DvcException as error:
            cure = "In the project's root, name a commit or an experiment of `dvc exp list`."
            raise InputError(f"{name}: {error}.", cure) from None

    @classmethod
    def _from_folder(cls, root: Path) -> Self:
        params = Params.load(root / paths.PARAMS)
        graph = Params.load(root / paths.GRAPH).read("graph", dict[str, Any])
        untrained, seeds = graph.get("untrained", []), params.read("seeds", list[int])
        scores = {}
        for run in params.read("runs", dict[str, Any]):
            run_seeds = seeds[:1] if run in untrained else seeds
            scores[run] = [read_scores(root / paths.scores(run, seed)) for seed in run_seeds]
        corpus = Corpus.read(root / paths.CORPUS)
        hashes = {image.id: image.hash for image in corpus.images}
        pictures = {
            s.id: [hashes[image] for image in s.images] for s in corpus.sequences_in("test")
        }
        stories = sorted((story.sequence, story.passages) for story in corpus.stories_in("test"))
        return cls(params, scores, untrained, (pictures, stories))

    def settings(self) -> dict[str, Any]:
        """Give every setting by its dotted key, with the defaults filled in."""
        sections = {name: read_section(self.params, name) for name in SECTIONS}
        return pandas.json_normalize(self.params.document | sections).to_dict("records")[0]


def compare_runs(a: Revision, b: Revision) -> dict[str, dict[str, dict[str, float | None]]]:
    """Give {run: {metric: {"a", "b", "p"}}} for each run whose scores differ."""
    signatures = {scores[0].signature for side in (a, b) for scores in side.scores.values()}
    if a.test_set != b.test_set or len(signatures) > 1:
        raise InputError(
            "the two revisions have different test sets, or score them in different ways.",
            "Compare revisions with the same `corpus`, `sample` and `score` settings.",
        )
    resamples, runs = b.params.read("score", ScoreSettings).resamples, {}
    for run in a.scores | b.scores:
        sides = {name: side for name, side in (("a", a), ("b", b)) if run in side.scores}
        seeds = {name: side.scores[run] for name, side in sides.items()}
        if len(sides) == 2 and _figures(seeds["a"]) == _figures(seeds["b"]):
            continue
        fixed = [name for name, side in sides.items() if run in side.untrained]
        summary = summarise(seeds, resamples, fixed=fixed)
        tests = summary.compare("b", "a") if len(sides) == 2 else {}
        runs[run] = {m: dict.fromkeys(["a", "b", "p"]) for m in summary.headings_of(sides)}
        for name in sides:
            for metric, estimate in summary.estimates[name].items():
                runs[run][metric][name] = estimate.value
        for metric, difference in tests.items():
            runs[run][metric]["p"] = difference.p
    return runs


def _figures(seeds: list[Scores]) -> list[object]:
    return [scores.systems for scores in seeds]


def describe(a: Revision, b: Revision, names: tuple[str, str]) -> str:
    """Lay out the settings that differ, and each changed run's main scores with a verdict."""
    runs, before, after = compare_runs(a, b), a.settings(), b.settings()
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    rows = [[key, before.get(key, "-"), after.get(key, "-")] for key in changed]
    parts = [tabulate(rows, ["setting", *names], disable_numparse=True)] if rows else []
    for run, metrics in runs.items():
        shown = {metric: metrics[metric] for metric in _SHOWN if metric in metrics} or metrics
        rows = [[metric, *cell.values()] for metric, cell in shown.items()]
        parts.append(tabulate(rows, [run, *names, "p"], floatfmt=".3f", missingval="-"))
        if tested := {metric: cell["p"] for metric, cell in shown.items() if cell["p"] is not None}:
            clear = ", ".join(metric for metric, p in tested.items() if p < LEVEL)
            if clear:
                verdict = f"{run} differs in {clear} (p < {LEVEL})."
                if len(a.scores[run]) == len(b.scores[run]) == 1 and run not in b.untrained:
                    verdict += "\nWith one seed, that may be luck: set `seeds: [0, 1, 2]`."
            else:
                verdict = f"{run}: none of these differences is significant (p < {LEVEL})."
            parts.append(verdict)
    if not runs:
        parts.append("No run's scores differ. After a change of settings, run `dvc repro` first.")
    return "\n\n".join(parts)

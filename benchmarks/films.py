"""Score stories that were pooled over the folds of benchmarks/films.yaml, on both kinds of labels.

python -m benchmarks.films pooled/*.jsonl
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.film_reader import FOLDS
from benchmarks.movienet import relabel
from benchmarks.workload import DATA
from vstory.data.prepare import prepare_corpus
from vstory.data.records import Corpus
from vstory.data.settings import CorpusSettings


def tested_in_any_fold(vwp: Path) -> Corpus:
    """Give every sequence as a test sequence, with people's stories as its references."""
    reader = "benchmarks.film_reader:FilmReader"
    folds = [
        prepare_corpus(CorpusSettings(format=reader, dir=str(vwp), settings={"fold": fold}))
        for fold in range(FOLDS)
    ]
    sequences = [sequence for fold in folds for sequence in fold.sequences_in("test")]
    stories = [story for fold in folds for story in fold.stories_in("test")]
    return Corpus(folds[0].images, sequences, stories)


def main(arguments: list[str]) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        for vwp in (DATA / "vwp", relabel(DATA, folder / "movienet")):
            tested_in_any_fold(vwp).write(folder / "corpus")
            options = ["--metrics", "meteor,cm,repetition", "--normalise", "--controls"]
            command = ["vstory", "score", *arguments, "--references", str(folder / "corpus")]
            subprocess.run([*command, *options], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])

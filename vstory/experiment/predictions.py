"""A run that is someone's stories."""

from pathlib import Path

from vstory.core import paths
from vstory.core.files import write_json_lines
from vstory.corpus.stored import Corpus
from vstory.metrics.alignment import align
from vstory.metrics.predictions import read_entries
from vstory.metrics.references import References


def import_predictions(file: Path, target: Path, corpus: Corpus) -> None:
    """Write its stories for the test sequences as a trained run would."""
    tested = Corpus(corpus.images, corpus.sequences_in("test"), corpus.stories_in("test"))
    references = References.of_corpus(tested, f"the test split of {paths.CORPUS}", None)
    lines = (
        {"id": (case.sequence or case.story).id}
        | ({"passages": case.story.passages} if case.story.passages else {"text": case.story.text})
        for case in align({str(file): read_entries(file)}, references, None, subset=False).cases
    )
    write_json_lines(target, lines)

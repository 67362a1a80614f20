"""A run that is someone's stories."""

import logging
from pathlib import Path

from vstory.core import paths
from vstory.core.files import write_json_lines
from vstory.corpus.stored import Corpus
from vstory.metrics.alignment import align
from vstory.metrics.predictions import read_entries
from vstory.metrics.references import References

log = logging.getLogger(__name__)


def import_predictions(file: Path, target: Path, corpus: Corpus) -> None:
    """Write its stories for the test sequences as a trained run would."""
    tested = Corpus(corpus.images, corpus.sequences_in("test"), corpus.stories_in("test"))
    references = References.of_corpus(tested, f"the test split of {paths.CORPUS}", None)
    # The stage `score` knows whether it needs every sequence, or one of each album.
    alignment = align({str(file): read_entries(file)}, references, None, subset=True)
    for note in alignment.notes:
        log.warning("warning: %s", note)
    lines = (
        {"id": (case.sequence or case.story).id}
        | ({"passages": case.story.passages} if case.story.passages else {"text": case.story.text})
        for case in alignment.cases
    )
    write_json_lines(target, lines)

"""Read and check the data set, and write the corpus."""

from vstory.core import paths
from vstory.corpus.prepare import prepare_corpus
from vstory.corpus.settings import CorpusSettings
from vstory.experiment.entry import read_graph, stage
from vstory.features.labels import check_labels
from vstory.text.story_filter import filter_stories

with stage() as params:
    settings = params.read("corpus", CorpusSettings)
    corpus = filter_stories(prepare_corpus(settings), settings)
    check_labels(read_graph(), corpus.sequences, settings.dir)
    corpus.write(paths.CORPUS)

"""Read and check the data set, and write the corpus."""

from vstory.core import paths
from vstory.data.prepare import filter_stories, prepare_corpus
from vstory.data.settings import CorpusSettings
from vstory.features.table import check_labels
from vstory.pipeline.entry import read_graph, stage

with stage() as params:
    settings = params.read("corpus", CorpusSettings)
    corpus = filter_stories(prepare_corpus(settings), settings)
    check_labels(read_graph(), corpus.sequences, settings.dir)
    corpus.write(paths.CORPUS)

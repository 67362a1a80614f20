"""Store BERT's vectors of the words and sentences that training reads. Test stories stay out."""

from vstory.core import paths
from vstory.core.settings import RuntimeSettings
from vstory.corpus.stored import Corpus
from vstory.experiment.entry import stage
from vstory.features.text_vectors import store_texts
from vstory.runtime.extraction import Extractor
from vstory.runtime.hardware import choose_hardware
from vstory.text.bert import Bert
from vstory.text.settings import BertSettings
from vstory.text.words import split_words

with stage(before_long_work=True) as params:
    settings = params.read("bert", BertSettings)
    hardware = choose_hardware(params.read("runtime", RuntimeSettings))
    corpus = Corpus.read(paths.CORPUS)
    train = [passage for story in corpus.stories_in("train") for passage in story.passages]
    val = [passage for story in corpus.stories_in("val") for passage in story.passages]
    bert = Bert(settings.model, hardware.device)
    extractor = Extractor.of_project(params, hardware.device, hardware.precision)
    words = [word for passage in train for word in split_words(passage)]
    for store, texts in {"words": words, "sentences": train + val}.items():
        store_texts(paths.store(store), texts, bert, settings, hardware, extractor)

"""What an LSTM storyteller has learnt: its nearest sentences and words, and how sure it is."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vstory.core.batching import batched
from vstory.core.errors import InputError
from vstory.corpus.stored import Corpus
from vstory.models.bundle import Bundle
from vstory.models.data import Features, Keys, image_keys
from vstory.models.lstm.base import LstmStoryteller
from vstory.models.lstm.hierarchy import Hierarchy
from vstory.models.lstm.model import BertHlstm
from vstory.models.settings import DecodeSettings
from vstory.report.analyses import Analyses, Beam, Nearest, Neighbour, Word
from vstory.text import lexicon
from vstory.text.story_filter import without_punctuation

PAPER_SENTENCES = (
    "i had a great time there .",
    "we took a lot of pictures .",
    "the wedding was beautiful .",
)
PAPER_WORDS = ("woman", "coffee", "enjoyed", "were", "weekend")
BEAM_SIZES = (1, 2, 3)

_NEIGHBOURS = 5
_SEQUENCES = 20
_SENTENCES_AT_ONCE = 512
_NO_CONTENT = {*lexicon.FUNCTION_WORDS, *lexicon.PRONOUNS, *lexicon.PLURAL_PRONOUNS}


@torch.no_grad()
def analyse(
    run: str,
    bundle: Bundle,
    features: Features,
    corpus: Corpus,
    settings: DecodeSettings,
    device: torch.device,
) -> Analyses:
    model = bundle.model.to(device).eval()
    if not isinstance(model, LstmStoryteller):
        raise InputError(
            f"run {run}: {model.recipe.run.storyteller} is not one of the LSTM storytellers.",
            "Take it out of stages.analyse in params.yaml.",
        )
    sequences = dict(islice(image_keys(corpus, "test").items(), _SEQUENCES))
    return Analyses(
        run,
        bundle.manifest.seed,
        _nearest_sentences(model, features, corpus) if isinstance(model, Hierarchy) else [],
        _nearest_words(model) if isinstance(model, Hierarchy) else [],
        list(sequences),
        [
            _beam(model, features, list(sequences.values()), size, settings, device)
            for size in BEAM_SIZES
        ],
    )


def _nearest_sentences(model: Hierarchy, features: Features, corpus: Corpus) -> list[Nearest]:
    """Among the training passages. The commonest stand in for queries with unknown words."""
    stories = corpus.stories_in("train")
    counts = Counter(passage for story in stories for passage in story.passages if passage)
    passages = sorted(counts, key=lambda passage: (-counts[passage], passage))
    stripped = stories[0].filter.punctuation == "remove"
    papers = map(without_punctuation, PAPER_SENTENCES) if stripped else PAPER_SENTENCES
    known = (
        text for text in papers if model.vocabulary.UNKNOWN not in model.vocabulary.encode(text)
    )
    queries = _first_distinct(chain(known, passages), len(PAPER_SENTENCES))
    # BERT's vectors of these are stored, and take long to work out again.
    is_stored = isinstance(model, BertHlstm)
    vectors = (
        features.vectors("sentences", batch) if is_stored else model.sentence_vectors(batch)
        for batch in batched(passages, _SENTENCES_AT_ONCE)
    )
    return _nearest(queries, model.sentence_vectors(queries), passages, vectors)


def _nearest_words(model: Hierarchy) -> list[Nearest]:
    """The commonest content words stand in for queries that the vocabulary lacks."""
    words, table = model.vocabulary.words, model.word_table.weight[model.vocabulary.RESERVED :]
    known = (word for word in PAPER_WORDS if word in words)
    common = (word for word in words if word.isalpha() and word not in _NO_CONTENT)
    queries = _first_distinct(chain(known, common), len(PAPER_WORDS))
    return _nearest(queries, table[[words.index(query) for query in queries]], words, [table])


def _first_distinct(texts: Iterable[str], count: int) -> list[str]:
    return list(dict.fromkeys(texts))[:count]


def _nearest(
    queries: list[str], query_vectors: Tensor, texts: list[str], batches: Iterable[Tensor]
) -> list[Nearest]:
    """`batches` hold the vectors of `texts`. A query is not its own neighbour."""
    units = normalize(query_vectors)
    cosines = torch.cat([units @ normalize(vectors.to(units)).T for vectors in batches], dim=1)
    best, places = (
        each[:, : _NEIGHBOURS + 1] for each in cosines.sort(descending=True, stable=True)
    )
    found = []
    for query, values, row in zip(queries, best.tolist(), places.tolist(), strict=True):
        near = (Neighbour(texts[place], value) for place, value in zip(row, values, strict=True))
        found.append(Nearest(query, [each for each in near if each.text != query][:_NEIGHBOURS]))
    return found


def _beam(
    model: LstmStoryteller,
    features: Features,
    sequences: list[Keys],
    size: int,
    settings: DecodeSettings,
    device: torch.device,
) -> Beam:
    search = settings.model_copy(update={"beam": size, "sample": False})
    passages = [
        passage
        for batch in batched(sequences, settings.batch_size)
        for passage in model.passages(features.pictures(batch).to(device), search)
    ]
    story = [
        [
            Word(model.text([t]), p)
            for t, p in zip(passage.tokens, passage.probabilities, strict=True)
        ]
        for passage in passages[: len(sequences[0])]
    ]
    return Beam(size, fmean(p for passage in passages for p in passage.probabilities), story)

"""The papers' analyses: what a storyteller has learnt, and how well features tell people apart."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vstory.core.batching import batched
from vstory.core.boxes import REGIONS, Box, match_boxes
from vstory.core.errors import InputError
from vstory.core.hub import split_revision
from vstory.data.prepare import without_punctuation
from vstory.data.records import Corpus, Image, Person, Sequence
from vstory.features.store import Store
from vstory.models.bundle import Bundle
from vstory.models.data import Features, Keys, image_keys
from vstory.models.lstm.model import HierarchicalLstm, LstmStoryteller
from vstory.models.settings import DecodeSettings
from vstory.report.analyses import Analyses, Beam, Nearest, Neighbour, Probe, Separation, Word
from vstory.text import lexicon

PAPER_SENTENCES = (
    "i had a great time there .",
    "we took a lot of pictures .",
    "the wedding was beautiful .",
)
PAPER_WORDS = ("woman", "coffee", "enjoyed", "were", "weekend")
BEAM_SIZES = (1, 2, 3)

_NEIGHBOURS = 5
_SEQUENCES_PER_BEAM = 20
_SENTENCES_AT_ONCE = 512
_NO_CONTENT = {*lexicon.FUNCTION_WORDS, *lexicon.PRONOUNS, *lexicon.PLURAL_PRONOUNS}

MIN_IOU = 0.5


@torch.no_grad()
def analyse(
    run: str,
    bundle: Bundle,
    features: Features,
    corpus: Corpus,
    settings: DecodeSettings,
    device: torch.device,
) -> Analyses:
    """Find nearest sentences and words (Tables 2 and 3), and word probabilities (Figure 4)."""
    model = bundle.model.to(device).eval()
    if not isinstance(model, LstmStoryteller):
        raise InputError(
            f"run {run}: {model.recipe.run.storyteller} is not one of the LSTM storytellers.",
            "Set analyses.lstm: false in params.yaml, or remove the run.",
        )
    sequences = dict(islice(image_keys(corpus, "test").items(), _SEQUENCES_PER_BEAM))
    images = list(sequences.values())
    beams = [_beam(model, features, images, size, settings, device) for size in BEAM_SIZES]
    sentences, words = [], []
    if isinstance(model, HierarchicalLstm):
        sentences, words = _nearest_sentences(model, features, corpus), _nearest_words(model)
    return Analyses(run, bundle.manifest.seed, sentences, words, list(sequences), beams)


def _nearest_sentences(
    model: HierarchicalLstm, features: Features, corpus: Corpus
) -> list[Nearest]:
    """Search the training passages. The commonest stand in for queries with unknown words."""
    stories, vocabulary = corpus.stories_in("train"), model.vocabulary
    counts = Counter(passage for story in stories for passage in story.passages if passage)
    passages = sorted(counts, key=lambda passage: (-counts[passage], passage))
    stripped = stories[0].filter.punctuation == "remove"
    wanted = map(without_punctuation, PAPER_SENTENCES) if stripped else PAPER_SENTENCES
    known = [text for text in wanted if vocabulary.UNKNOWN not in vocabulary.encode(text)]
    queries = list(dict.fromkeys(known + passages))[: len(PAPER_SENTENCES)]
    is_stored = "sentences" in features.stores  # BERT's vectors take long to work out again
    vectors = (
        features.vectors("sentences", batch) if is_stored else model.sentence_vectors(batch)
        for batch in batched(passages, _SENTENCES_AT_ONCE)
    )
    return _nearest(queries, model.sentence_vectors(queries), passages, vectors)


def _nearest_words(model: HierarchicalLstm) -> list[Nearest]:
    """Search the vocabulary. The commonest content words stand in for queries that it lacks."""
    words, table = model.vocabulary.words, model.word_table.weight[model.vocabulary.RESERVED :]
    known = [word for word in PAPER_WORDS if word in words]
    common = [word for word in words if word.isalpha() and word not in _NO_CONTENT]
    queries = list(dict.fromkeys(known + common))[: len(PAPER_WORDS)]
    return _nearest(queries, table[[words.index(query) for query in queries]], words, [table])


def _nearest(
    queries: list[str], query_vectors: Tensor, texts: list[str], batches: Iterable[Tensor]
) -> list[Nearest]:
    """Rank `texts`, whose vectors `batches` hold, by cosine. A query is not its own neighbour."""
    units = normalize(query_vectors)  # [queries, width]
    cosines = torch.cat([units @ normalize(vectors.to(units)).T for vectors in batches], dim=1)
    results = []
    for query, row in zip(queries, cosines, strict=True):
        best = row.argsort(descending=True, stable=True)[: _NEIGHBOURS + 1].tolist()
        neighbours = [Neighbour(texts[n], float(row[n])) for n in best if texts[n] != query]
        results.append(Nearest(query, neighbours[:_NEIGHBOURS]))
    return results


def _beam(
    model: LstmStoryteller,
    features: Features,
    sequences: list[Keys],
    size: int,
    settings: DecodeSettings,
    device: torch.device,
) -> Beam:
    """Give the mean word probability at one beam size, and the first story word by word."""
    search = settings.model_copy(update={"beam": size, "sample": False})
    passages = [
        passage
        for batch in batched(sequences, settings.batch_size)
        for passage in model.passages(features.pictures(batch).to(device), search)
    ]
    story = []
    for passage in passages[: len(sequences[0])]:
        words = [model.text([token]) for token in passage.tokens]
        story.append(list(map(Word, words, passage.probabilities)))
    return Beam(size, fmean(p for passage in passages for p in passage.probabilities), story)


@dataclass
class _Cosines:
    """Sums of cosines over the pairs of one character (True) and of two (False)."""

    sums: dict[bool, float] = field(default_factory=lambda: {True: 0.0, False: 0.0})
    pairs: Counter[bool] = field(default_factory=Counter)

    def add(self, characters: list[str], vectors: np.ndarray) -> None:
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        first, second = np.triu_indices(len(units), 1)
        names = np.array(characters)
        cosines, same = (units @ units.T)[first, second], names[first] == names[second]
        for is_same in (True, False):
            self.sums[is_same] += float(cosines[same == is_same].sum())
            self.pairs[is_same] += int((same == is_same).sum())

    def mean(self, same: bool) -> float | None:
        return 100 * self.sums[same] / self.pairs[same] if self.pairs[same] else None


def measure_features(
    images: list[Image], sequences: list[Sequence], regions: Store, faces: Store | None
) -> Probe:
    """The mean cosine of each feature within and between characters, over pairs in a sequence."""
    by_id = {image.id: image for image in images}
    models = dict.fromkeys(REGIONS, split_revision(regions.provenance.model)[0])
    if faces is not None:
        models["insightface"] = faces.provenance.model
    cosines = {feature: _Cosines() for feature in models}
    labelled = [(s.images, s.appearances) for s in sequences if s.appearances is not None]
    boxes = matched = 0
    for ids, appearances in labelled:
        by_feature: dict[str, list[tuple[str, np.ndarray]]] = {feature: [] for feature in models}
        # A frame that comes twice counts once, or its people would be paired with themselves.
        shown = {
            by_id[i].hash: (by_id[i], p) for i, p in zip(ids, appearances.people, strict=False)
        }
        for image, people in shown.values():
            characters = _identify(image, people, regions)
            boxes += sum(p.box is not None and p.character is not None for p in people)
            matched += len(characters)
            for feature, detection, vector in _features(image.hash, regions, faces):
                if detection in characters:
                    by_feature[feature].append((characters[detection], vector))
        for feature, instances in by_feature.items():
            if instances:
                names, vectors = zip(*instances, strict=True)
                cosines[feature].add(list(names), np.array(vectors, np.float32))
    return Probe(
        labels=sorted({appearances.source for _, appearances in labelled}),
        sequences=len(labelled),
        labelled_boxes=boxes,
        matched_boxes=matched,
        min_iou=MIN_IOU,
        features={
            feature: Separation(
                models[feature], c.mean(True), c.mean(False), c.pairs[True], c.pairs[False]
            )
            for feature, c in cosines.items()
        },
    )


def _identify(image: Image, people: Iterable[Person], regions: Store) -> dict[int, str]:
    """The character of each detection that matches a labelled box."""
    is_body = regions.read(image.hash, "region") == regions.labels.index("body")
    detections = regions.read(image.hash, "detection")[is_body].tolist()
    bodies = [Box(*box) for box in regions.read(image.hash, "box")[is_body].tolist()]
    # Unclear people take part, so that their detections don't go to a character beside them.
    known = [(p.character, p.box.clip(image.width, image.height)) for p in people if p.box]
    return {
        detections[body]: character
        for person, body in match_boxes([box for _, box in known], bodies, MIN_IOU).items()
        if (character := known[person][0]) is not None
    }


def _features(
    key: str, regions: Store, faces: Store | None
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each row's feature, detection and vector."""
    names = [regions.labels[region] for region in regions.read(key, "region")]
    yield from zip(names, regions.read(key, "detection").tolist(), regions.read(key), strict=True)
    if faces is not None:
        for detection, vector in zip(faces.read(key, "detection"), faces.read(key), strict=True):
            yield "insightface", int(detection), vector

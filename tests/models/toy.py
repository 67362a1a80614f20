"""Four short stories over random features, for tiny random language models."""

import numpy as np

from tests.models.tiny import tiny_bert, tiny_gpt2
from vstory.features.bert import Bert, store_texts
from vstory.features.provenance import Provenance
from vstory.features.store import Store, write_store
from vstory.features.table import BertSettings
from vstory.models.data import Example, Features, store_keys
from vstory.models.gpt.settings import GptSettings, TapmSettings, VclSettings
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import Recipe, Run, XentSettings
from vstory.models.storyteller import storyteller_class
from vstory.pipeline.validation import built_in_runs

RUNS = {
    name: Run(**run)
    for name, run in built_in_runs().items()
    if "vlm" not in name
    and name not in ("vcl_first_only", "vcl_joint_only", "cast_oracle", "tagged", "named")
}
OBJECTIVES = {"xent": XentSettings, "vcl": VclSettings, "tapm": TapmSettings}
STORIES = [
    Example(("a", "b", "c"), ("[male0] ran .", "he met [female0] .", "they laughed .")),
    Example(
        ("d", "e", "f", "g"), ("it rained .", "[female0] hid .", "she slept well .", "the end")
    ),
    Example(("h", "i"), ("a dog barked all night long .", "nobody came .")),
    Example(("c", "j", "a"), ("we sang .", "[male0] did n't .", "[male1] left .")),
]
# Each image's boxes: 1 is a person. Images h and i have no detection at all.
LABELS = {"a": [1, 0], "b": [1, 1, 0], "c": [1], "d": [0], "e": [0, 1], "f": [1], "g": [1, 1]}
LABELS |= {"h": [], "i": [], "j": [0, 0]}
# The characters in each image of each story.
SLOTS = [[0], [0, 1], [0, 1], [], [0], [0], [], [], [], [0], [1], [0]]


def make_stores(folder, hardware):
    rng = np.random.default_rng(0)

    def write(name, keys, counts, values=None, **extras):
        write_store(
            folder / f"{name}.h5",
            Provenance(kind=name, model="toy", weights="0", layer="", preprocessing=""),
            dict(zip(keys, counts, strict=True)),
            16,
            [rng.normal(size=(sum(counts), 16)) if values is None else values],
            **extras,
        )

    def flat(rows):
        return np.array([n for each in rows for n in each])

    write("global", LABELS, [1] * 10)
    write("grid", LABELS, [6] * 10)
    boxes = list(LABELS.values())
    write(
        "obj",
        LABELS,
        [*map(len, boxes)],
        columns={"label": flat(boxes)},
        labels=["chair", "person"],
    )
    persons = [[place for place, label in enumerate(image) if label] for image in boxes]
    for name, rows in {"body": persons, "insightface": [each[1:] for each in persons]}.items():
        write(name, LABELS, [*map(len, rows)], columns={"detection": flat(rows)})
    keys = store_keys("oracle", [story.images for story in STORIES])
    write("oracle", keys, [*map(len, SLOTS)], np.eye(16)[flat(SLOTS)])
    # Each slot goes to one of its image's persons, as far as there are any.
    owners = [persons[list(LABELS).index(image)] for story in STORIES for image in story.images]
    rows = [list(zip(*each, strict=False)) for each in zip(SLOTS, owners, strict=True)]
    slots, detections = flat(rows).T
    write("cast", keys, [*map(len, rows)], np.eye(16)[slots], columns={"detection": detections})
    settings = BertSettings(model=tiny_bert())
    bert = Bert(settings.model, hardware.device)
    passages = [passage for story in STORIES for passage in story.passages]
    store_texts(folder / "sentences.h5", passages, bert, settings, hardware)
    store_texts(folder / "words.h5", " ".join(passages).split(), bert, settings, hardware)
    return {path.stem: Store(path) for path in folder.glob("*.h5")}


def build(name, stores, vcl=None, stories=STORIES, **family):
    """The model and its features."""
    run = Run(**built_in_runs()[name])
    if run.family == "lstm":
        settings = LstmSettings(**{"hidden": 48, "attention": 16, "dropout": 0} | family)
    else:
        small = {"model": tiny_gpt2(), "layers": 1, "vocabulary": "corpus"}
        settings = GptSettings(**small | {"encoder_dropout": 0, "decoder_dropout": 0} | family)
    objective = OBJECTIVES[run.objective](**vcl or {})
    recipe = Recipe(run=run, family=settings.model_dump(), objective=objective.model_dump())
    features, kind = (
        Features({s: stores[s] for s in run.stores}),
        storyteller_class(run.storyteller),
    )
    return kind.create(recipe, features, kind.targets(features, stories)), features

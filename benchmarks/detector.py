"""How many of the sample's drawn figures the detector finds. Needs `dvc repro detect` first."""

from vstory.core import paths
from vstory.core.boxes import Box
from vstory.data.records import Corpus
from vstory.features.store import Store


def recall() -> dict[str, float]:
    corpus, store = Corpus.read(paths.CORPUS), Store(paths.BOXES)
    hashes = {image.id: image.hash for image in corpus.images}
    truth = {
        hashes[image]: [person.box for person in people if person.box]
        for sequence in corpus.sequences
        if sequence.appearances
        for image, people in zip(sequence.images, sequence.appearances.people, strict=False)
    }
    figures = found = boxes = 0
    for key, bodies in truth.items():
        is_person = store.read(key, "label") == store.labels.index("person")
        persons = [Box(*box) for box in store.read(key, "box")[is_person].tolist()]
        found += sum(any(body.iou(box) >= 0.5 for box in persons) for body in bodies)
        figures, boxes = figures + len(bodies), boxes + len(persons)
    return {"figures": figures, "found": found, "person_boxes": boxes}


if __name__ == "__main__":
    print(recall())

import json

from vstory.metrics import score
from vstory.scoring.controls import best_constant


def test_the_constant_story_is_a_strong_one(real_data):
    """Picked on half of the albums, it must come near a trained system on the other half."""
    albums = json.loads((real_data / "scores/vist_test_references.json").read_text())
    training = [
        tuple(f"{sentence.strip()} ." for sentence in story.split(" .")[:-1])
        for stories in list(albums.values())[::2]
        for story in stories
    ]
    references = dict(list(albums.items())[1::2])
    constant = dict.fromkeys(references, best_constant([story for story in training if story]))
    trained = real_data / "scores/IRL-XE-ss-init/prediction_test"
    found = score({"constant": constant, "trained": trained}, references, metrics="bleu").systems
    assert found["constant"]["bleu_4"] > 0.75 * found["trained"]["bleu_4"]

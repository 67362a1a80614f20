"""An untrained run's seeds share one writing of the stories."""

from itertools import count

from vstory.core import paths
from vstory.core.files import write_text
from vstory.experiment.untrained import written_once
from vstory.models.bundle import WEIGHTS
from vstory.models.settings import DecodeSettings


def test_seeds_share_stories_until_an_input_differs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text(paths.CORPUS / "images.jsonl", "")
    for seed, weights in enumerate("aaaab"):
        write_text(paths.bundle("vlm", seed) / WEIGHTS, weights)
    writings = count()

    def writing(seed, **decode):
        settings = DecodeSettings(**decode)
        return written_once("vlm", seed, settings, False, lambda: [{"n": next(writings)}])[0]["n"]

    assert [writing(0), writing(1)] == [0, 0]
    assert [writing(0), writing(1)] == [1, 1]  # as `dvc repro --force` asks
    assert [writing(2, beam=2), writing(3, beam=2), writing(4, beam=2)] == [2, 2, 3]

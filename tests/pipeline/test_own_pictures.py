"""`cast`, `tell` and the folder data set, on real frames with real models."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest

import vstory as library
from benchmarks.tracker_data import paired
from tests.builders import VLM, smooth_picture, vstory, write_tiny_qwen, write_tiny_smolvlm
from tests.face_pack import face_pack
from tests.pipeline.project import Project
from vstory.data.appearances import read_appearances
from vstory.data.formats import read_listing
from vstory.data.records import Person

pytestmark = pytest.mark.pipeline


@pytest.fixture(autouse=True)
def pack(monkeypatch):
    monkeypatch.setenv("VSTORY_FACE_PACK", str(face_pack()))


def test_cast_names_people_from_portraits(real_data, tmp_path):
    vwp, numbers = real_data / "vwp", (2, 0, 1)
    frames = [vwp / f"images/11719_img{n}.jpg" for n in numbers]
    names = {"char0": "Zoë", "char1": "Tom"}
    portraits = {name: vwp / f"characters/11719_{who}.jpg" for who, name in names.items()}
    portraits["Absent"] = vwp / "characters/2400_char1.jpg"
    options = [
        word for name, file in portraits.items() for word in ("--portrait", f"{name}={file}")
    ]
    options += ["--json", "--sheet", "sheet.png", "--output", "who.json"]
    done = vstory("cast", *frames, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    images = json.loads(done.stdout)["images"]
    assert [image["path"] for image in images] == list(map(str, frames))
    people = tuple(tuple(Person(**person) for person in image["people"]) for image in images)
    labels = read_appearances(vwp / "appearances.json").sequences["11719"]
    found = {
        (label.character, here[place].character)
        for number, here in zip(numbers, people, strict=True)
        for label, place in paired(labels[number], here)
        if label.character in names
    }
    assert found == set(names.items())
    assert "Nobody looks like Absent" in done.stderr
    assert list(read_appearances(tmp_path / "who.json").sequences.values()) == [people]
    assert PIL.Image.open(tmp_path / "sheet.png").width > 900


def test_every_kind_of_file_gives_the_plain_files_boxes(real_data, tmp_path):
    frame = PIL.Image.open(real_data / "vwp/images/6921_img4.jpg").crop((60, 0, 330, 240))
    sideways = PIL.Image.Exif()
    sideways[0x0112] = 6
    frame.save(tmp_path / "1.png")
    frame.rotate(90, expand=True).save(tmp_path / "2.JPG", "PNG", exif=sideways)
    frame.convert("RGBA").save(tmp_path / "3.jpg", "WEBP", lossless=True)
    frame.convert("CMYK").save(tmp_path / "4.jpg", "TIFF")
    grey = frame.convert("L")
    grey.save(tmp_path / "5.jpg", "GIF")
    PIL.Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "6.png")
    people = library.cast(tmp_path, faces=False).people
    boxes = [np.array([person.box for person in image]) for image in people]
    assert len(boxes[0])
    for plain, other in ((0, 1), (0, 2), (0, 3), (4, 5)):
        assert boxes[other] == pytest.approx(boxes[plain], abs=0.2)
    assert len({tuple(person.character for person in image) for image in people[:4]}) == 1


def test_pictures_of_nobody_get_a_story_and_a_page(tmp_path):
    smooth_picture().save(tmp_path / "1.jpg")
    story = library.tell(tmp_path / "1.jpg", page=tmp_path / "story.html")
    assert story.images == [str(tmp_path / "1.jpg")]
    assert len(str(story).split()) > 8
    page = (tmp_path / "story.html").read_text()
    assert (page.count("data:image/jpeg"), VLM in page) == (1, True)


@pytest.fixture(scope="module")
def trained(real_data, tmp_path_factory):
    """Five folders of three frames. The last has no text, and the last two are the test."""
    root, vwp = tmp_path_factory.mktemp("own"), real_data / "vwp"
    told = [s for s in read_listing(vwp)[1].sequences if len(s.characters) == 2][:5]
    for sequence, split in zip(told, ("train", "train", "val", "test", "test"), strict=True):
        folder = root / "photos" / split / sequence.id
        (folder / "portraits").mkdir(parents=True)
        for n in range(3):
            shutil.copy(vwp / f"images/{sequence.id}_img{n}.jpg", folder / f"{n}.jpg")
        for character, name in zip(sequence.characters, ("Ann", "Tom"), strict=True):
            shutil.copy(vwp / character.portrait, folder / f"portraits/{name}.jpg")
        if sequence is not told[-1]:
            text = f"[male0] ran {sequence.id} miles.\n[male0] met [male1].\n[male1] left."
            (folder / "story.txt").write_text(text)
    project = Project.create(root / "project")
    project.environment["VSTORY_FACE_PACK"] = str(face_pack())
    project.use("folder", "--data", root / "photos", "--add", "seq2seq,cast,named,vlm,vlm_lora")
    runs = project.params()["runs"]
    del runs["tagged"]
    runs["named"]["settings"]["train"] = {"learning_rate": 0.0002}
    project.set({"runs": runs, "gpt.model": "distilbert/distilgpt2"})
    project.set({"gpt.vocabulary": "corpus", "encoder.size": 112, "decode.no_repeat_ngram": 0})
    project.set({"gpt.layers": 1, "gpt.train.epochs": 25, "gpt.train.learning_rate": 0.001})
    project.set({"detect.shortest_edge": 200, "decode.max_tokens": 8})
    project.set({"gpt.train.validate_every": 25, "vlm.model": write_tiny_smolvlm(root / "smol")})
    project.set({"runs.vlm.settings": {"model": write_tiny_qwen(root / "qwen")}})
    project.use()
    project.run_stages()
    return project, root / "photos"


def names_in_stories(project, run):
    stories = project.lines(f"results/stories/{run}-0.jsonl")
    return {name for story in stories for name in story.get("names", {}).values()}


def test_folders_become_tracks_stories_and_scores(trained):
    project, _ = trained
    project.assert_stages_declare_what_they_read()
    metrics = project.scores()
    tracked = {row for row in metrics if "cm_tracked" in metrics[row]}
    assert {"seq2seq", "control_cm_empty"} <= tracked
    assert not tracked & {"cast", "named", "vlm", "control_wrong_images_cast"}
    assert all("meteor" in metrics[run] for run in ("cast", "vlm", "vlm_lora"))
    assert metrics["vlm_lora"]["xent"] != metrics["control_wrong_images_vlm_lora"]["xent"]
    assert not (project.root / "data/models/vlm-0").exists()
    assert len(list((project.root / "results/cast").glob("*.jpg"))) == 5
    assert project.params()["track"]["faces"]  # since a pack is at hand
    for run in ("cast", "named", "vlm"):
        stories = project.lines(f"results/stories/{run}-0.jsonl")
        assert [len(story["passages"]) for story in stories] == [3, 3]
    assert names_in_stories(project, "vlm") == {"Ann", "Tom"}
    assert "val_xent" in project.run("dvc", "plots", "show", "--json")


@pytest.mark.parametrize("run", ["cast", "named", "vlm_lora"])
def test_a_copied_bundle_tells_the_pipelines_story_with_names(trained, tmp_path, run):
    project, photos = trained
    bundle = shutil.copytree(project.root / f"data/models/{run}-0", tmp_path / "bundle")
    story = project.lines(f"results/stories/{run}-0.jsonl")[0]
    expected = story["passages"]
    for placeholder, name in story.get("names", {}).items():
        expected = [passage.replace(placeholder, name) for passage in expected]
    assert library.tell(photos / story["id"], bundle).passages == expected


def test_whoever_may_read_one_file_of_a_bundle_may_read_them_all(trained):
    project, _ = trained
    files = list((project.root / "data/models/vlm_lora-0").iterdir())
    assert "adapter_model.safetensors" in {file.name for file in files}
    assert len({file.stat().st_mode for file in files}) == 1


def test_guidance_retrains_nothing_names_those_shown_and_drops_the_tracked_cm(trained):
    """Unguided, whom such tiny models mention depends on the processor that trained them."""
    project, _ = trained
    runs = project.params()["runs"]
    del runs["vlm"], runs["vlm_lora"]
    project.set({"decode.cast_bias": 30.0, "runs": runs})
    project.use()
    assert not {"train", "plan@seq2seq"} & project.changed_fingerprints()
    project.run_stages("--single-item", "generate@seq2seq-0", "score@seq2seq-0")
    scores = project.json("data/scores/seq2seq-0.json")
    assert "cm_tracked" not in scores["statistics"]["seq2seq"]
    project.run_stages("--single-item", "generate@cast-0", "generate@named-0")
    for run in ("cast", "named"):
        assert set() < names_in_stories(project, run) <= {"Ann", "Tom"}

"""The real face model, with a small pack."""

import json
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
import PIL.Image
import pytest

from tests.builders import picture
from tests.face_pack import DETECTOR, RECOGNISER, face_pack
from vstory.core.boxes import Box, assign_faces
from vstory.core.errors import InputError
from vstory.vision.faces import CPU, CUDA, VARIABLE, FaceModel, check_faces, load_pack
from vstory.vision.settings import FaceSettings

pytestmark = pytest.mark.slow

STORY = "2400"


@pytest.fixture(scope="module")
def settings():
    return FaceSettings(pack=str(face_pack()))


@pytest.fixture(scope="module")
def model(settings):
    return FaceModel(settings, "cpu")


@pytest.fixture(autouse=True)
def published(settings, tmp_path, monkeypatch):
    """A folder, served on loopback in place of insightface's downloads, and an empty home."""
    (folder := tmp_path / "published").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr("insightface.utils.storage.MODEL_ZOO_RELEASE_DOWNLOAD_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv(VARIABLE, raising=False)
        yield folder
        server.shutdown()


def frame(real_data, number):
    return PIL.Image.open(real_data / f"vwp/images/{STORY}_img{number}.jpg").convert("RGB")


def test_a_characters_faces_are_nearer_each_other_than_anyone_elses(real_data, model):
    labels = json.loads((real_data / "vwp/appearances.json").read_text())["sequences"][STORY]
    names, vectors = [], []
    for number, people in enumerate(labels):
        known = [person for person in people if person["box"] and person["character"]]
        faces = model.find(frame(real_data, number))
        pairs = assign_faces([Box(*p["box"]) for p in known], [face.box for face in faces])
        names += [known[person]["character"] for person in pairs]
        vectors += [faces[face].embedding for face in pairs.values()]
    cosines, same = np.inner(vectors, vectors), np.equal.outer(names, names)
    assert np.shape(vectors)[1] == model.width == 512
    assert np.diag(cosines) == pytest.approx(1, abs=1e-4)
    assert same.sum() > len(names) >= 5
    assert cosines[same].min() > cosines[~same].max()


def test_insightface_gets_what_opencv_would_read(real_data, model, settings, tmp_path):
    import cv2

    frame(real_data, 0).save(path := tmp_path / "frame.png")
    expected = load_pack(settings, CPU).get(cv2.imread(str(path)))[0]
    found = model.find(frame(real_data, 0))[0]
    assert found.box == pytest.approx(expected.bbox)
    assert found.embedding == pytest.approx(expected.normed_embedding, abs=1e-5)


def test_a_face_that_fills_a_portrait_is_found(real_data, model, settings):
    face = model.find(frame(real_data, 0))[0]
    portrait = frame(real_data, 0).crop(face.box)
    assert load_pack(settings, CPU).get(np.asarray(portrait)[:, :, ::-1]) == []
    (found,) = model.find(portrait)
    assert found.box.iou(Box(0, 0, *portrait.size)) > 0.7
    assert found.embedding @ face.embedding > 0.7


@pytest.mark.parametrize("size", [(48, 32), (3000, 2), (1, 1)])
def test_noise_of_any_shape_has_no_face(model, size):
    assert model.find(picture(size=size)) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "pack holds no .onnx file"),
        ({f"inner/{DETECTOR}": DETECTOR}, "files are not in .*pack, but in .*inner"),
        ({DETECTOR: DETECTOR}, "holds no face recogniser"),
        ({RECOGNISER: RECOGNISER}, "holds no face detector"),
        ({DETECTOR: None}, f"can't load .*{DETECTOR}"),
    ],
)
def test_a_bad_pack_is_refused_by_its_folder(settings, tmp_path, files, message):
    (pack := tmp_path / "pack").mkdir()
    for name, source in files.items():
        (pack / name).parent.mkdir(exist_ok=True)
        if source:
            shutil.copy(f"{settings.pack}/{source}", pack / name)
        else:
            (pack / name).write_text("<html>")
    with pytest.raises(InputError, match=rf"faces\.pack: .*{message}"):
        check_faces(FaceSettings(pack=str(pack)))


def test_the_variable_names_the_pack_where_no_setting_does(settings, monkeypatch):
    monkeypatch.setenv(VARIABLE, "no/such/pack")
    check_faces(settings)
    with pytest.raises(InputError, match=rf"\${VARIABLE}: no/such/pack is no folder"):
        check_faces(FaceSettings())


def test_a_named_pack_is_downloaded_whole_or_not_at_all(settings, model, published, tmp_path):
    refused = pytest.raises(InputError, match="can't download the face pack 'buffalo_l'")
    with refused:
        check_faces(FaceSettings())
    (published / "buffalo_l.zip").write_text("<html>")
    with refused:
        check_faces(FaceSettings())
    assert list((tmp_path / ".insightface/models").iterdir()) == []
    shutil.copytree(settings.pack, tmp_path / "nested/buffalo_l")
    shutil.make_archive(published / "buffalo_l", "zip", tmp_path / "nested")
    fetched = FaceModel(FaceSettings(), "cpu")
    assert (fetched.name, fetched.weights) == ("buffalo_l", model.weights)


def test_a_missing_extra_gives_its_install_command(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "insightface", None)
    check_faces(FaceSettings(backend="given"))
    with pytest.raises(InputError, match=r"pip install '\.\[faces\]'"):
        check_faces(settings)


def test_cuda_never_runs_on_the_cpu(settings, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [CPU])
    with pytest.raises(InputError, match="pip install onnxruntime-gpu"):
        check_faces(settings, "cuda")
    # As with a build for GPUs whose driver fails: it offers CUDA, and starts on the CPU.
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr("vstory.vision.faces.load_pack", lambda s, _: load_pack(s, CPU))
    for start in (check_faces, FaceModel):
        with pytest.raises(InputError, match="could not start on a GPU"):
            start(settings, "cuda")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cudas_libraries_are_loaded_before_the_first_session(settings, monkeypatch):
    """They come with torch, in folders where onnxruntime looks only when it is asked to."""
    events, start = [], onnxruntime.InferenceSession.__init__
    monkeypatch.setattr("insightface.model_zoo.onnxruntime_utils._CUDA_PRELOAD_COMPLETE", False)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: events.append("preload"))
    monkeypatch.setattr(
        onnxruntime.InferenceSession,
        "__init__",
        lambda *arguments, **options: events.append("session") or start(*arguments, **options),
    )
    load_pack(settings, CUDA)
    assert events == ["preload", "session", "session"]


def test_a_gpu_that_fails_at_its_first_image_is_refused_by_the_check(settings, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDNN failure 1002")

    pack = load_pack(settings, CPU)
    monkeypatch.setattr("vstory.vision.faces.load_pack", lambda *_: pack)
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: [CUDA, CPU])
    check_faces(settings)
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", fail)
    with pytest.raises(InputError, match=r"fails on the GPU\. CUDNN failure"):
        check_faces(settings)


def test_the_check_imports_no_torch(settings):
    code = (
        "import sys; from vstory.vision.faces import FaceSettings, check_faces; "
        "check_faces(FaceSettings(pack=sys.argv[1])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, settings.pack], check=True)

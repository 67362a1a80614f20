"""Pinned models, against a hub on loopback that may serve only its main branch."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub.constants
import pytest
import timm
import torch
import transformers as hf

from tests.builders import picture, write_tiny_vit
from vstory.core import hub
from vstory.core.errors import InputError
from vstory.core.files import hash_file
from vstory.core.params import Params
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.data.records import Image, Sequence
from vstory.features.cache import ScratchFeatures
from vstory.vision.encoders import load_encoder
from vstory.vision.settings import EncoderSettings, TrackSettings

OLD, NEW, NAME = "a" * 40, "b" * 40, "some/model"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, self.path.partition("?")[0].strip("/").split("/")
        is_api = parts[0] == "api"
        revision = (parts[5:6] or ["main"])[0] if is_api else parts[3]
        refs = {"main": server.main} | ({} if server.main_only else {"v1": OLD, OLD: OLD, NEW: NEW})
        commit, body, headers = refs.get(revision), None, {}
        if commit and is_api and parts[4:5] in ([], ["revision"]):
            body = json.dumps({"id": NAME, "sha": commit}).encode()
        elif commit:
            headers = {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"}
            if not is_api and (file := server.folder / commit / parts[-1]).is_file():
                body = file.read_bytes()
                headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}
        self.send_response(404 if body is None else 200)
        for name, value in {**headers, "Content-Length": len(body or b"")}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def new_process():
    hub._commits.clear()
    hub._served_revision.cache_clear()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It has two commits of every model, with different weights."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.main, server.main_only, server.weights = tmp_path, OLD, False, {}
        for seed, commit in enumerate((OLD, NEW)):
            write_tiny_vit(tmp_path / commit)
            torch.manual_seed(seed)
            model = hf.ViTModel(hf.AutoConfig.from_pretrained(tmp_path / commit))
            model.save_pretrained(tmp_path / commit)
            server.weights[commit] = fingerprint(model)
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", url)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
        monkeypatch.setattr(hf.utils.hub.hf_api(), "endpoint", url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        new_process()
        yield server
        new_process()
        server.shutdown()


def weights_of(name):
    return fingerprint(load_transformer(hf.AutoModel, "encoder.model", name))


def test_a_recorded_commit_loads_again_after_main_has_moved(server):
    recorded = hub.pinned("encoder.model", NAME)
    server.main = NEW
    assert (recorded, weights_of(NAME)) == (f"{NAME}@{OLD}", server.weights[OLD])
    new_process()
    loaded = [weights_of(name) for name in (NAME, recorded, f"{NAME}@v1")]
    assert loaded == [server.weights[commit] for commit in (NEW, OLD, OLD)]
    hub.use_commits({NAME: recorded})
    assert weights_of(NAME) == server.weights[OLD]


def test_a_mirror_of_main_serves_that_commit_and_never_another(server):
    server.main_only = True
    assert weights_of(f"{NAME}@{OLD}") == server.weights[OLD]
    with pytest.raises(InputError, match=f"serve commit {NEW}. Its main branch is at {OLD}"):
        weights_of(f"{NAME}@{NEW}")
    server.main = NEW
    new_process()
    assert weights_of(f"{NAME}@{OLD}") == server.weights[OLD]  # from the cache


def test_the_trackers_encoder_loads_from_a_mirror_whose_main_has_moved(server, caplog):
    server.main_only = True
    assert weights_of(hub.TRACKER_ENCODER) == server.weights[OLD]
    assert f"main branch is at {OLD}" in caplog.text


@pytest.mark.parametrize("main_only", [False, True])
def test_the_cache_answers_offline(server, monkeypatch, main_only):
    server.main_only = main_only
    weights_of(NAME)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    server.main = NEW
    new_process()
    assert weights_of(NAME) == weights_of(f"{NAME}@{OLD}") == server.weights[OLD]


def test_a_folder_is_no_revision(tmp_path):
    folder = str(write_tiny_vit(tmp_path / "vit@v1"))
    assert hub.pinned("encoder.model", folder) == folder
    assert hub.fetch_config("encoder.model", folder)["model_type"] == "vit"


@pytest.mark.parametrize("name", ["timm/test_resnet.r160_in1k", NAME])
def test_a_timm_model_is_pinned_too(server, cpu, name):
    for commit in (OLD, NEW):
        model = timm.create_model("test_resnet")
        timm.models.save_for_hf(model, server.folder / commit, safe_serialization=True)
        model.reset_classifier(0)
        server.weights[commit] = fingerprint(model)
    server.main = NEW
    encoder = load_encoder(EncoderSettings(model=f"{name}@{OLD}"), cpu, "encoder")
    assert encoder.weights == server.weights[OLD]


def test_a_store_records_the_commit_that_makes_its_features_again(server, tmp_path):
    picture().save(file := tmp_path / "a.png")
    images = [Image(id="a", path=str(file), hash=hash_file(file), width=64, height=48)]
    sequence = Sequence(id="", images=["a"], split=None, source="", scene="")

    def extract(encoder, folder):
        unused = {section: {} for section in ("detect", "faces", "track", "runtime")}
        params = Params({"encoder": encoder, **unused})
        return ScratchFeatures(params, images, sequence, tmp_path / folder).store("global")

    first = extract({"model": NAME}, "first")
    server.main = NEW
    new_process()
    again = extract(json.loads(first.provenance.settings)["encoder"], "again")
    assert (first.provenance.model, again.digest) == (f"{NAME}@{OLD}", first.digest)


def test_the_trackers_encoder_is_the_fitted_commit_unless_another_is_named():
    assert TrackSettings(model="facebook/dinov2-small").model == hub.TRACKER_ENCODER
    assert TrackSettings(model="facebook/dinov2-small@main").model.endswith("@main")

import io
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from vstory.core.errors import InputError
from vstory.vision.mmdet_files import check_mmdet, checkpoint_path, with_bases
from vstory.vision.settings import DetectSettings

PAGE = b"\n<!DOCTYPE html><html><body>Sign in</body></html>"


def archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        file.writestr(zipfile.ZipInfo("archive/data.pkl"), bytes(200_000))
    return content.getvalue()


def settings(model, config=None):
    return DetectSettings(backend="mmdet", model=str(model), config=config)


@pytest.fixture
def checkpoint(tmp_path):
    (tmp_path / "model.pth").write_bytes(archive())
    return tmp_path / "model.pth"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("VSTORY_CACHE", raising=False)
    return tmp_path / "cache" / "vstory" / "checkpoints"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        fault = self.server.faults.pop() if self.server.faults else None
        body = PAGE if fault == "page" else archive()
        self.send_response({"absent": 404, "moved": 302}.get(fault, 200))
        self.send_header("Location", "/storage")
        if fault != "cut, of unknown length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if fault and fault.startswith("cut") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(cache, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.faults = [], []
        running.url = f"http://127.0.0.1:{running.server_port}/v1/model.pth"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def test_a_url_is_followed_and_downloaded_once(server, cache):
    server.faults = ["moved"]
    with ThreadPoolExecutor(3) as pool:
        [path] = set(pool.map(checkpoint_path, [settings(server.url)] * 3))
    check_mmdet(settings(server.url))
    assert server.asked == ["/v1/model.pth", "/storage"]
    assert (path.parent, path.read_bytes()) == (cache, archive())
    assert checkpoint_path(settings(server.url.replace("v1", "v2"))) != path


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("absent", "404"),
        ("page", "is a web page"),
        ("cut", "broke off after 1,000 of 200,"),
        ("cut, of unknown length", "is cut off"),
    ],
)
def test_a_failed_download_is_not_kept(server, cache, fault, message):
    server.faults = [fault]
    with pytest.raises(InputError, match=rf"detect\.model: .*{server.url}.*{message}"):
        check_mmdet(settings(server.url))
    assert [path for path in cache.iterdir() if path.suffix != ".lock"] == []
    assert checkpoint_path(settings(server.url)).read_bytes() == archive()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PAGE, "is a web page"),
        (b"\xef\xbb\xbf<html>", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (archive()[:500], "is cut off"),
        (b"", "is cut off"),
        (b"model = dict()", "is not a PyTorch checkpoint"),
    ],
    ids=["page", "page with a BOM", "pointer", "cut", "empty", "text"],
)
def test_a_file_that_is_no_checkpoint_is_named_for_what_it_is(checkpoint, content, message):
    checkpoint.write_bytes(content)
    with pytest.raises(InputError, match=rf"model\.pth {message}"):
        check_mmdet(settings(checkpoint))


def test_a_hub_name_is_answered_with_the_published_checkpoint():
    with pytest.raises(InputError, match=r"no file facebook/detr.*\n.*swin_base_patch4_window7"):
        check_mmdet(DetectSettings(backend="mmdet"))


def test_a_missing_config_is_named_before_any_download(server):
    with pytest.raises(InputError, match=r"detect\.config: there is no file absent\.py"):
        check_mmdet(settings(server.url, "absent.py"))
    assert server.asked == []


def test_every_config_that_is_inherited_is_found_once(tmp_path):
    configs = {
        "mine/top.py": "_base_ = ['../my base.py', 'absent.py']",
        "my base.py": '_base_ = "mine/lazy.py"',
        "mine/lazy.py": "with read_base():\n    from ..deep.heads import *\n    from .top import a",
        "deep/heads.py": "",
    }
    for name, text in configs.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert with_bases(tmp_path / "mine/top.py") == [tmp_path / name for name in configs]


def test_a_missing_extra_gives_the_install_command(checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "mmdet", None)
    with pytest.raises(InputError, match=r"mmdet not found.*\n.*pip install '\.\[mmdet\]'"):
        check_mmdet(settings(checkpoint))


def test_opencv_without_libgl_gives_the_install_command(checkpoint, tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cv2", raising=False)
    with pytest.raises(InputError, match=r"libGL\.so\.1.*\n.*apt-get install libgl1"):
        check_mmdet(settings(checkpoint))


def test_the_check_does_not_import_torch(checkpoint):
    program = (
        "import sys\n"
        "from vstory.vision.mmdet_files import DetectSettings, check_mmdet\n"
        "check_mmdet(DetectSettings(backend='mmdet', model=sys.argv[1]))\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, checkpoint], check=True)

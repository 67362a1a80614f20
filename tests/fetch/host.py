"""A web host on this machine, which answers as each test tells it to."""

import io
import json
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.builders import picture, vwp_row, write_vist
from vstory.core.files import remove
from vstory.data.fetch import Limits
from vstory.data.fetch.client import Client


def jpeg(path):
    file = io.BytesIO()
    picture(zlib.crc32(path.encode())).save(file, "JPEG")
    return file.getvalue()


def reply(status=200, body=b"", length="true", **headers):
    def send(handler):
        handler.send_response(status)
        if length is not None:
            handler.send_header("Content-Length", len(body) if length == "true" else length)
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body)

    return send


def stall(handler):
    handler.server.closing.wait()


def hang_up(handler):
    handler.close_connection = True


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, time.monotonic()))
        script = self.server.scripts.get(self.path) or [reply(body=jpeg(self.path))]
        (script.pop(0) if len(script) > 1 else script[0])(self)

    def log_message(self, *arguments):
        pass


class Host(ThreadingHTTPServer):
    """Every path is a picture of its own, unless `scripts` lists answers; the last repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}
        self.requests = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    @property
    def paths(self):
        return [path for path, _ in self.requests]

    def vwp_row(self, story, film, *arguments, **options):
        row = vwp_row(story, film, *arguments, **options)
        row |= {
            f"char{n}_url": f"{self.url}/VST/{row['scene_full_id']}/char_{n:04}.jpg"
            for n in range(2)
        }
        return {
            key: str(cell).replace("https://example.org", self.url) for key, cell in row.items()
        }

    def write_sis(self, folder, stories, split="test", links=None):
        """`links` gives a photo other URL fields than one `url_o`."""
        path = write_vist(folder, stories, split)
        remove(folder / "images")
        photos = dict.fromkeys(photo for _, photos in stories.values() for photo in photos)
        images = [
            {"id": photo, **(links or {}).get(photo, {"url_o": f"{self.url}/{photo}_o.jpg"})}
            for photo in [*photos, f"in_no_{split}_story"]
        ]
        path.write_text(json.dumps(json.loads(path.read_text()) | {"images": images}))
        return path


def quick_client(**limits):
    return Client(Limits(**{"rate": 1e4, "retries": 2, "timeout": 10, "backoff": 0.001} | limits))


def listed_links(folder):
    document = json.loads((folder / "dead-links.json").read_text())
    assert document["version"] == 1
    return document["links"]


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return sorted(str(path.relative_to(folder)) for path in files)

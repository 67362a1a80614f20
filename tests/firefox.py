"""Headless Firefox over WebDriver BiDi, since Playwright drives only its own build of it."""

import json
import re
import subprocess
from contextlib import closing, contextmanager
from itertools import count

from tests.browser import find_browser

_KEYS = {"Enter": "\ue006", "ArrowDown": "\ue015"}


@contextmanager
def firefox(folder):
    """A tab whose profile and downloads are in `folder`. A script's error fails the test."""
    import websocket

    program = find_browser("FIREFOX", "firefox-esr", "firefox")
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "network.dns.disabled": True,  # so that Firefox calls nobody
    }
    (profile := folder / "profile").mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(m[0] for line in process.stderr if (m := re.search(r"ws://\S+", line)))
            socket = websocket.create_connection(f"{url}/session", 120, suppress_origin=True)
            with closing(socket):
                yield (tab := Tab(socket))
        finally:
            process.terminate()
            process.communicate()
    assert not tab.errors, tab.errors


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self.errors = socket, count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _evaluate(self, expression):
        target = {"context": self._context}
        found = self._call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert found["type"] == "success", found
        return found["result"]

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])

    def open(self, path, viewport):
        self._call("browsingContext.setViewport", context=self._context, viewport=viewport)
        url = path.as_uri()
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        return json.loads(self._evaluate(f"JSON.stringify({expression})")["value"])

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def press(self, *keys):
        events = [(event, _KEYS.get(key, key)) for key in keys for event in ("keyDown", "keyUp")]
        self._act("key", [{"type": event, "value": key} for event, key in events])

    def click(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        found = self._evaluate(f"{element}.scrollIntoView({{block: 'center'}}), {element}")
        origin = {"type": "element", "element": {"sharedId": found["sharedId"]}}
        buttons = [{"type": event, "button": 0} for event in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *buttons])

"""Headless Chromium, driven over its DevTools pipe so that the tests need no driver package and no port."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 180
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it cannot start one as root, as in most containers
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1200,900",
]


def find_browser() -> str:
    for name in ("chromium", "google-chrome", "chromium-browser"):
        path = shutil.which(name)
        # On Ubuntu these may be stubs for a snap, which cannot read the tests' scratch folder.
        if path and not Path(path).resolve().name == "snap" and b"/snap/" not in head_of(path):
            return path
    raise unittest.SkipTest("no Chromium or Chrome is installed, so the HTML pages are not tested")


def head_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(4096)


class Browser:
    def __init__(self) -> None:
        program = find_browser()
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *FLAGS]
            + [f"--user-data-dir={self.profile.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.unread = b""
        self.calls = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        with self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.profile.cleanup()

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            ready = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]
            if not ready or not (more := self.process.stdout.read(1 << 20)):
                raise RuntimeError("the browser ended or does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.calls:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, page: Path) -> None:
        self.events.clear()
        frame = self.call("Page.navigate", url=page.as_uri())
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        while not any(
            event["name"] == "load" and event["loaderId"] == frame["loaderId"]
            for event in self.seen("Page.lifecycleEvent")
        ):
            self.receive()

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['exceptionDetails']}")
        return reply["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"
        )

    def click(self, selector: str) -> None:
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def enter(self, selector: str, value: str) -> None:
        self.evaluate(
            f"{{ const e = document.querySelector({json.dumps(selector)}); e.value = {json.dumps(value)};"
            "for (const type of ['input', 'change']) e.dispatchEvent(new Event(type)); }"
        )

    def complaints(self) -> list[Any]:
        """Script errors, refused resources, and requests for anything but the page itself."""
        requests = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        errors = [event for event in self.seen("Log.entryAdded") if event["entry"]["level"] == "error"]
        fetched = [url for url in requests[1:] if not url.startswith("data:")]
        return self.seen("Runtime.exceptionThrown") + errors + fetched

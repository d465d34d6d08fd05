"""Headless Chromium, driven through its DevTools protocol on a pair of pipes."""

import json
import os
import subprocess

# The bits of the protocol's `modifiers`.
CTRL, SHIFT = 2, 8


class Browser:
    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and answers on 4. Its sandbox refuses to start as root.
        flags = ["--remote-debugging-pipe", "--disable-gpu", "--log-level=3", f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        command = ["sh", "-c", 'exec chromium-headless-shell "$@" 3<&0 4>&1 </dev/null >&2', "sh", *flags]
        no_buses = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
        self.process = subprocess.Popen(command, env=no_buses, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread = b""
        self.events = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network", "Log":
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1400, height=1200, deviceScaleFactor=1, mobile=False)

    def close(self):
        self.process.communicate()

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params} | self.session).encode() + b"\0"
        )
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, *methods):
        """The events of those kinds since the page was opened."""
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path):
        """A file, or a URL."""
        self.events.clear()
        self.call("Page.navigate", url=path if isinstance(path, str) else path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        """The expression's value, once the page has drawn whatever it had to."""
        frames = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        script = f"{frames}.then(() => ({expression}))"
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.innerText"):
        """An expression in `e`, for each element that is shown."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.filter((e) => e.checkVisibility()).map((e) => {expression})")

    def point(self, selector, x=0.5, y=0.5, index=0):
        """A place in an element, given in fractions from its lower left corner."""
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[index]
        return {"x": box["left"] + x * box["width"], "y": box["bottom"] - y * box["height"]}

    def mouse(self, kind, point, **params):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", **point, **params)

    def click(self, point, count=1):
        for kind in "Pressed", "Released":
            self.mouse(kind, point, button="left", clickCount=count)

    def drag(self, start, end, modifiers=0):
        for kind, point in ("Pressed", start), ("Moved", end), ("Released", end):
            self.mouse(kind, point, button="left", modifiers=modifiers)

    def press(self, key):
        for kind in "keyDown", "keyUp":
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def type(self, selector, text):
        """Replaces what is in a field."""
        self.each(selector, "(e.focus(), e.select())")
        self.call("Input.insertText", text=text)

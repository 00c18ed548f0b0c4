"""A webhook receiver, and an event message to send it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tsadaemon.assess.message import EventMessage, Quality, Scores


def message(event_id="e1", revision=1, **changed):
    fields = {
        "verdict": "unstable",
        "severity": "critical",
        "p_unstable": 0.999,
        "scores": Scores(0.99, 0.98, 0.99, 1.0),
        "fault_time": "2026-01-01T00:00:01.005000Z",
        "clear_time": "2026-01-01T00:00:01.255000Z",
        "window_end": "2026-01-01T00:00:01.366667Z",
        "depth_pu": 0.21,
        "line": (28, 29),
        "circuit": "1",
        "peak_spread_deg": 360.0,
        "slip_time": "2026-01-01T00:00:01.780000Z",
        "machines": [38],
        "outcome": None,
        "reason": "Machine 38 will slip in about 420 ms, after the loss of line 28-29.",
        "quality": Quality(),
    }
    return EventMessage(id=event_id, revision=revision, **fields | changed)


class Receiver(ThreadingHTTPServer):
    """Answers with `answer(message)`, an HTTP status, and `extra` headers. Stalls unless `flowing`."""

    daemon_threads = True

    def __init__(self, answer=lambda message: 204):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/s3cret-path"
        self.answer, self.extra = answer, {}
        self.accepted, self.headers = [], []
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request, address):
        """The daemon hangs up on a stalled receiver."""

    def __exit__(self, *error):
        self.flowing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.flowing.wait()
        status = self.server.answer(posted)
        if status < 300:
            self.server.accepted.append(posted)
        self.send_response(status)
        for name, value in ({"Location": "/elsewhere"} | self.server.extra).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass

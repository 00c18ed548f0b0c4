"""Real brokers, daemons and subscribers on free loopback ports, as classes and as fixtures."""

import contextlib
import getpass
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import paho.mqtt.client as paho
import pytest

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
PATIENCE_S = 120  # a first start compiles the kernels
needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed")


_PORTS = itertools.cycle(range(10_000 + os.getpid() % 200 * 100, 10_100 + os.getpid() % 200 * 100))


def free_port():
    """From a range of this process's own, which the kernel gives to no other while a server restarts."""
    for port in itertools.islice(_PORTS, 100):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def wait_until(condition, what="a condition", timeout_s=PATIENCE_S):
    """Return the first true value of `condition()`. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)
    return value


class Process:
    """A child process that logs to a file, and may be started again."""

    def __init__(self, log_path):
        log_path.parent.mkdir(parents=True, exist_ok=True)
        self.log_path = log_path
        self.process = None

    def spawn(self, command, **options):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_until(self, condition, what):
        def check():
            assert self.process.poll() is None, f"exited with {self.process.returncode}:\n{self.log}"
            return condition()

        return wait_until(check, lambda: f"{what}:\n{self.log[-3000:]}")

    def stop(self, how=signal.SIGTERM):
        """Return the exit status."""
        if self.process is None:
            return None
        self.process.send_signal(how)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


class Broker(Process):
    """Mosquitto as it comes, plus `settings`; or the embedded broker where Mosquitto is not installed."""

    def __init__(self, folder, settings="allow_anonymous true", embedded=not MOSQUITTO):
        super().__init__(folder / "broker.log")
        self.host, self.port = "127.0.0.1", free_port()
        self.url = f"mqtt://{self.host}:{self.port}"
        self.embedded = embedded
        self.conf = folder / "mosquitto.conf"
        self.conf.write_text(f"user {getpass.getuser()}\nlistener {self.port} {self.host}\n{settings}\n")

    def start(self):
        embedded = [sys.executable, "-m", "tsadaemon.service.broker.embedded", self.port]
        self.spawn(embedded if self.embedded else [MOSQUITTO, "-c", self.conf])
        self.wait_until(self._listens, "the broker to listen")
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


class Daemon(Process):
    """`tsadaemon run`, with its state, configuration and log in `folder`."""

    def __init__(self, folder, broker_url, *arguments, config="", env=None):
        super().__init__(folder / "daemon.log")
        self.state_dir = folder / "state"
        self.config_path = folder / "tsadaemon.toml"
        self.config_path.write_text(config)
        self.port = free_port()
        self.http = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | (env or {})
        self.command = [sys.executable, "-m", "tsadaemon", "run", "--config", self.config_path]
        self.command += ["--broker", broker_url, "--state-dir", self.state_dir]
        self.command += ["--http", f"127.0.0.1:{self.port}", *arguments]

    def start(self, wait=True, **options):
        """With `wait`, return once the daemon is warm and subscribed."""
        self.spawn(self.command, env=self.env, **options)
        if wait:
            self.wait_for_status(lambda status: status["broker"]["connected"])
        return self

    def get(self, path, headers=None):
        """The HTTP status and body."""
        request = urllib.request.Request(self.http + path, headers=headers or {})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def json(self, path):
        return json.loads(self.get(path)[1])

    def wait_for_status(self, condition):
        def status():
            with contextlib.suppress(urllib.error.URLError):
                return condition(now := self.json("/api/status")) and now
            return None

        return self.wait_until(status, "the daemon's status")


class Listener:
    """An MQTT client on its own thread: it collects the JSON on `topics`, and can publish."""

    def __init__(self, broker, *topics, username=None, password=None, session="", tls=None):
        self.received = []  # (topic, message, time.perf_counter())
        self.subscribed = threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, session, clean_session=not session)
        self.client.username_pw_set(username, password)
        if tls:
            self.client.tls_set_context(tls)
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.on_socket_open = lambda _, __, sock: sock.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        self.client.on_connect = lambda *_: self._subscribe(topics)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_disconnect = lambda *_: self.subscribed.clear()
        self.client.on_message = self._collect
        self.client.connect(broker.host, broker.port)
        self.client.loop_start()
        assert self.subscribed.wait(PATIENCE_S), "the broker did not accept the listener"

    def _subscribe(self, topics):
        if topics:
            self.client.subscribe([(topic, 1) for topic in topics])
        else:
            self.subscribed.set()

    def _collect(self, client, userdata, message):
        arrived_s = time.perf_counter()
        with contextlib.suppress(ValueError):  # frames are not JSON
            self.received.append((message.topic, json.loads(message.payload), arrived_s))

    def on(self, topic):
        """The messages so far on a topic or filter."""
        return [message for at, message, _ in self.received[:] if paho.topic_matches_sub(topic, at)]

    def wait_for(self, topic, condition=lambda message: True):
        """The first message on `topic` that meets the condition."""
        return wait_until(
            lambda: next(filter(condition, self.on(topic)), None),
            lambda: f"a message on {topic}; got {self.received[-5:]}",
        )

    def publish(self, topic, payload=b"", qos=0, retain=False):
        return self.client.publish(topic, payload, qos, retain)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.disconnect()
        self.client.loop_stop()


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, cleanup):
    """A running broker, with `.url`, `.host`, `.port`, `.stop()` and `.start()`."""
    return cleanup.enter_context(Broker(tmp_path / "broker")).start()


@pytest.fixture
def start_daemon(tmp_path, broker, cleanup):
    """Starts a daemon on `broker`: `start_daemon("--bundle", "none", config="prefix = 'x'")`."""

    def start(*arguments, name="daemon", wait=True, **options):
        daemon = cleanup.enter_context(Daemon(tmp_path / name, broker.url, *arguments, **options))
        return daemon.start(wait)

    return start


@pytest.fixture
def listen(broker, cleanup):
    """Subscribes on `broker`: `listen("tsa/alarms").wait_for("tsa/alarms")`."""
    return lambda *topics, **options: cleanup.enter_context(Listener(broker, *topics, **options))

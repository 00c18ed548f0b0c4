"""The daemon behind a Mosquitto that has limits, or that is killed."""

import asyncio
import contextlib

import mqtt5
import pytest

from tests.brokers import Broker, Listener, needs_mosquitto, wait_until
from tests.service.receivers import message

pytestmark = needs_mosquitto


@pytest.fixture
def mosquitto(tmp_path, cleanup):
    return lambda settings: cleanup.enter_context(
        Broker(tmp_path / "broker", f"allow_anonymous true\n{settings}")
    )


def post(daemon, *messages):
    for one in messages:
        daemon.loop.call_soon_threadsafe(daemon.daemon.outbox.post, one, True, None, None, True)


def all_delivered(daemon, count):
    expected = {"waiting": 0, "delivered": count}
    return daemon.wait_for_status(
        lambda status: status["outputs"]["mqtt alarms"] == status["outputs"]["mqtt events"] == expected
    )


@contextlib.asynccontextmanager
async def counting_relay(broker, peaks):
    """Mosquitto states a Receive Maximum but does not enforce it, so this notes what is in flight to it."""

    async def serve(reader, writer):
        in_flight = set()

        async def forward(source, target):
            unread = b""
            with contextlib.suppress(ConnectionError), contextlib.closing(target):
                while data := await source.read(2**16):
                    unread += data
                    with contextlib.suppress(IndexError):
                        while True:
                            packet, size = mqtt5.read(memoryview(unread))
                            unread = unread[size:]
                            if isinstance(packet, mqtt5.PublishPacket) and packet.packet_id:
                                in_flight.add(packet.packet_id)
                                peaks.append(len(in_flight))
                            elif isinstance(packet, mqtt5.PubAckPacket):
                                in_flight.remove(packet.packet_id)
                    target.write(data)
                    await asyncio.sleep(0.005)

        from_broker, to_broker = await asyncio.open_connection(broker.host, broker.port)
        await asyncio.gather(forward(reader, to_broker), forward(from_broker, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("most", [1, 10])
async def test_a_backlog_keeps_within_the_receive_maximum(mosquitto, run_daemon, most):
    peaks = []
    async with counting_relay(mosquitto(f"max_inflight_messages {most}").start(), peaks) as url:
        daemon = await asyncio.to_thread(run_daemon, url, bundle="none", wait=False)
        post(daemon, *(message(f"e{n}") for n in range(30)))
        await asyncio.to_thread(all_delivered, daemon, 30)
        await asyncio.to_thread(daemon.stop)
    assert len(peaks) > 60 and max(peaks) <= most


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("max_qos 0", "refuses QoS 1"),
        ("retain_available false", "refuses retained messages"),
        ("max_qos 0\nretain_available false", ", and retained messages"),
    ],
)
def test_what_the_broker_refuses_is_named_and_done_without(mosquitto, run_daemon, cleanup, settings, named):
    broker = mosquitto(settings).start()
    heard = cleanup.enter_context(Listener(broker, "tsa/alarms", "tsa/status"))
    daemon = run_daemon(broker.url, bundle="none")
    post(daemon, message())
    assert heard.wait_for("tsa/alarms")["id"] == "e1"
    assert named in heard.wait_for("tsa/status")["problems"]["broker-limits"]
    assert all_delivered(daemon, 1)["broker"]["mqtt"] == "5"
    assert daemon.daemon.intake.live_link.connections == 1


@pytest.mark.parametrize(
    ("settings", "named"),
    [("max_packet_size 3000", "Maximum Packet Size of 3,000"), ("message_size_limit 3000", "too large")],
)
def test_a_message_that_is_too_large_waits_and_holds_up_no_other(mosquitto, run_daemon, settings, named):
    daemon = run_daemon(mosquitto(settings).start().url, bundle="none")
    post(daemon, message("long", reason="x" * 3000), message("short"))
    assert named in daemon.problem("mqtt alarms")
    daemon.wait_for_status(lambda status: status["outputs"]["mqtt alarms"] == {"waiting": 1, "delivered": 1})
    assert daemon.daemon.intake.live_link.connections == 1


def test_what_a_killed_broker_had_not_saved_is_sent_again(mosquitto, run_daemon, tmp_path, cleanup):
    broker = mosquitto(f"persistence true\npersistence_location {tmp_path}/").start()
    Listener(broker, "tsa/alarms", "tsa/events", session="away").__exit__()
    broker.stop()  # which saves the session, and nothing else is saved for half an hour
    daemon = run_daemon(broker.start().url, bundle="none")
    post(daemon, message())
    all_delivered(daemon, 1)
    broker.kill()
    heard = cleanup.enter_context(Listener(broker.start(), session="away"))
    wait_until(lambda: heard.on("tsa/alarms") and heard.on("tsa/events"))
    assert heard.on("tsa/alarms")[0]["id"] == "e1"

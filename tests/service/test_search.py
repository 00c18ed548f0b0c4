"""What a search of the history finds, in a new store and in one that release 0.1.0 wrote."""

import contextlib
import gzip
import json
import random
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.service.receivers import message
from tests.service.test_store import events, ids
from tsadaemon.assess.message import DisturbanceEntry
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.store import changes
from tsadaemon.service.store.database import open_for_writing
from tsadaemon.service.store.history import History

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
CALM = {"verdict": "stable", "severity": None, "machines": None}


def store(state_dir, *messages, notes=()):
    with contextlib.closing(open_for_writing(state_dir)) as database, database:
        for one in messages:
            changes.add_revision(database, OutboxEntry(0, one, True, None), [], None, True)
        for event_id, note in notes:
            changes.acknowledge(database, event_id, 1, "2026-01-01T00:00:09.000000Z", note)


@pytest.fixture(scope="module")
def state_dir(tmp_path_factory):
    folder, dated = tmp_path_factory.mktemp("state"), "2026-12-30T09:41:07.000000Z"
    trip = DisturbanceEntry("unit-trip", "2025-01-01T00:00:00.000000Z", [1001])
    store(
        folder,
        message(
            "a", line=(21, 22), reason="Machine 35 will slip in 380 ms.", fault_time=dated, machines=[35]
        ),
        message(
            "b", line=(26, 29), verdict="uncertain", severity="warning", reason="BUS3 at Tromsø is late."
        ),
        message("b", 2, line=(26, 29), reason="The alarm is withdrawn.", **CALM),
        message("c", line=(1, 2), circuit="2", reason="BUS38 holds after the loss of line 2-3.", **CALM),
        message("d", line=None, fault_time=None, disturbances=[trip], reason="It may slip.", machines=[38]),
        notes=[("a", "Called ÉMILE about Straße 東京電力")],
    )
    return folder


def test_a_long_answer_pauses_on_the_way_and_a_short_one_does_not(tmp_path):
    store(tmp_path, *(message(f"e{n}") for n in range(500)))
    for limit, pauses_at_all in (5, False), (500, True):
        pause = Mock()
        assert len(History(tmp_path).search("slip", limit=limit, pause=pause)) == limit
        assert pause.called == pauses_at_all


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("2-3", "c"),
        ("1-2", "c"),
        ("2-1:2", "c"),
        ("1-2:1", ""),
        ("29-26", "b"),
        ("29 \N{EN DASH} 26", "b"),
        ("26\N{MINUS SIGN}29", "b"),
        ("12-30", ""),
        ("22", "a"),
        ("38", "db"),  # not 380 ms, nor BUS38
        ("bus3", "b"),
        ("stable", "cb"),
        ("UNSTABLE", "da"),
        ("warning withdr", "b"),
        ("tromso", "b"),
        ("emile strasse", "a"),
        ("E\N{COMBINING ACUTE ACCENT}mile 電力", "a"),
        ("unit-trip 1001", "d"),
        ("2025", "d"),
        ("2026-01", "cb"),
        ("2026-12", "a"),
        ("2026-12-30 09:4", "a"),
        ("2026-12-30T09:41:07.000000Z", "a"),
        ('slip" OR "holds', ""),
        ("%", ""),
        (" ", "dcba"),
    ],
)
def test_a_search_finds(state_dir, text, found):
    assert ids(History(state_dir).search(text)) == list(found)


def test_what_matched_is_shown_as_it_was_written(state_dir):
    (event,) = History(state_dir).search("TROMSO withdrawn")
    assert event["matches"] == [
        {"revision": 2, "field": "reason", "parts": ["The alarm is ", "withdrawn", "."]},
        {"revision": 1, "field": "reason", "parts": ["BUS3 at ", "Tromsø", " is late."]},
    ]
    line, earlier = events(state_dir, "--search", "tromso withdrawn").stdout.splitlines()
    assert (line.split()[5], earlier) == ("b", "    revision 1, reason: BUS3 at Tromsø is late.")
    assert json.loads(events(state_dir, "--search", "29-26", "--json").stdout)["revision"] == 2


def test_a_long_listing_puts_under_each_event_the_matches_that_its_line_lacks(tmp_path):
    names = [f"e{n}" for n in range(450)]
    store(tmp_path, *map(message, names), notes=[(name, f"Line checked for {name}") for name in names[::2]])

    def listed(text):
        return b"".join(History(tmp_path).listing(False, text)).decode().splitlines()

    every = listed("")
    assert listed("line 29-28 2026-01") == every
    assert listed("line checked")[::2] == every[::2]
    assert listed("line checked")[1::2] == [f"    revision 1, note: Line checked for {n}" for n in names[::2]]


def test_any_note_is_found_by_its_own_text_and_comes_back_whole(tmp_path):
    rng, letters = random.Random(0), 'ab12309-:._"*() \n\0éßİǆ½ﬁ\N{EM DASH}\N{COMBINING TILDE}東'
    notes = {f"e{n}": "x " + "".join(rng.choices(letters, k=20)) for n in range(200)}
    store(tmp_path, *map(message, notes), notes=notes.items())
    for event_id, note in notes.items():
        (event,) = [one for one in History(tmp_path).search(note, limit=200) if one["id"] == event_id]
        assert "".join(event["matches"][-1]["parts"]) == event["acknowledgements"][0]["note"]


def test_a_deleted_event_leaves_nothing_for_the_next_to_inherit(tmp_path):
    store(tmp_path, message(test=True, reason="First run."), message(test=True, reason="Second run."))
    assert [ids(History(tmp_path).search(text)) for text in ("first", "second")] == [[], ["e1"]]


def test_a_released_store_is_searched_before_and_after_its_migration(tmp_path):
    stored = json.loads((RELEASED / "event.json").read_text())
    (tmp_path / "events.db").write_bytes(gzip.decompress((RELEASED / "events.db.gz").read_bytes()))
    text = "{1}-{0} will".format(*stored["line"])  # only its first revision has that word
    for _ in "before", "after":
        (event,) = History(tmp_path).search(text)
        assert (event["id"], event["matches"][-1]["revision"]) == (stored["id"], 1)
        open_for_writing(tmp_path).close()

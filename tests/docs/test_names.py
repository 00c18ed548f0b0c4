"""The manual's keys, fields, routes and metrics are the real ones, and it has them all."""

import re
import tomllib
from typing import get_args

import msgspec
import pytest
from pydantic import BaseModel

from tests.docs.manual import ROOT, code_in, names, read, rows, section
from tsadaemon.assess import bundle
from tsadaemon.assess.message import (
    DisturbanceEntry,
    EventMessage,
    Outcome,
    Quality,
    Scores,
    Severity,
    Verdict,
)
from tsadaemon.detection.hazard import Hazard, HazardKind
from tsadaemon.formats.decoder import FORMATS
from tsadaemon.frames.channel_map import ChannelEntry, ChannelMap, PmuEntry, TopicEntry
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.summary import Marks
from tsadaemon.grid import dataset
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.sequences import SEQUENCES
from tsadaemon.service.config import Config
from tsadaemon.service.status.reporter import Status
from tsadaemon.service.store import database
from tsadaemon.service.web import api
from tsadaemon.service.web.console import event_routes
from tsadaemon.service.web.console import routes as console
from tsadaemon.stability.margins.message import Margin, Margins
from tsadaemon.stability.margins.site import Entry
from tsadaemon.stream.health import PmuHealth
from tsadaemon.studies.common import report
from tsadaemon_replay.drill.faults import FAULT_KNOBS, FAULT_NAMES


def fields(struct):
    return {field.encode_name for field in msgspec.structs.fields(struct)}


def keys(model):
    return {field.alias or name for name, field in model.model_fields.items()}


def configuration_keys(model=Config, prefix=""):
    """Each dotted key, with its field. The channel map has a page of its own."""
    for name, field in model.model_fields.items():
        inner = next(iter(get_args(field.annotation)), field.annotation)
        if isinstance(inner, type) and issubclass(inner, BaseModel) and inner is not ChannelMap:
            yield from configuration_keys(inner, f"{name}.")
        else:
            yield prefix + name, field


# A page, the heading above its tables, and what their first column must name.
TABLES = [
    ("configuration", "Keys", dict(configuration_keys())),
    ("channel-map", "A PMU's entry", keys(PmuEntry)),
    ("channel-map", "A channel's entry", keys(ChannelEntry)),
    ("channel-map", "Other keys", keys(ChannelMap) - keys(PmuEntry)),
    ("streams", "JSON gateways", keys(TopicEntry)),
    ("streams", "What is reported", fields(PmuHealth)),
    ("messages", "Events", fields(EventMessage)),
    ("messages", "Disturbances and hazards", fields(DisturbanceEntry) | fields(Hazard)),
    ("events", "Hazards", get_args(HazardKind)),
    ("messages", "Status", fields(Status)),
    ("margins", "Your own contingencies", fields(Entry)),
    ("margins", "A contingency", fields(Margin)),
    ("margins", "The message", fields(Margins) | fields(Margin)),
    ("training", "The manifest", fields(bundle.Manifest)),
    (
        "training",
        "What a bundle holds",
        fields(bundle.Manifest) | {f.name for f in (ROOT / "tsadaemon/bundles/ieee39").iterdir()},
    ),
    ("drills", "The columns", fields(Marks) | {"lookahead"}),
    ("drills", "The drill file", {"count", *FAULT_KNOBS, *FAULT_NAMES}),
    ("drills", "Evaluation", CONDITIONS),
    ("drills", "What to send", set(SEQUENCES) - {"line-fault"}),
]


@pytest.mark.parametrize("page, heading, real", TABLES, ids=[f"{page}: {head}" for page, head, _ in TABLES])
def test_a_table_names_what_there_is(page, heading, real):
    assert names(page, heading) == set(real)


def test_the_defaults_are_the_real_ones():
    real = dict(configuration_keys())
    for key, default, _ in rows(section("configuration", "Keys")):
        field = real[key.strip("`")]
        if field.is_required():
            assert default == "required", key
        elif field.default is None:
            assert not re.fullmatch(r"`[^`]*`|required", default), key
        elif not field.default_factory:
            value = tomllib.loads(f"value = {default.strip('`')}")["value"]
            assert value == msgspec.json.decode(msgspec.json.encode(field.default)), key


@pytest.mark.parametrize(
    "heading, field, real",
    [
        ("Events", "verdict", get_args(Verdict)),
        ("Events", "severity", get_args(Severity)),
        ("Events", "outcome", get_args(Outcome)),
        ("Events", "scores", fields(Scores)),
        ("Events", "quality", fields(Quality)),
        (
            "Status",
            "state",
            [v for part in get_args(Status.__annotations__["state"]) for v in get_args(part)],
        ),
    ],
)
def test_a_field_lists_its_values(heading, field, real):
    assert set(code_in(dict(rows(section("messages", heading)))[f"`{field}`"])) == set(real)


def test_the_models_and_payload_formats_are_the_real_ones():
    models = " ".join(row[1] for row in rows(section("grids", "The machines (DYR)")))
    assert set(re.findall(r"\b[A-Z][A-Z\d]{3,}\b", models)) == set(MODELS)
    assert f"knows {len(MODELS)} [machine" in read("README.md")
    assert set(code_in(dict(rows(section("streams", "JSON gateways")))["`format`"])) == set(FORMATS)


def test_the_routes_are_the_real_ones():
    real = {
        f"{route.method} {route.path}".removeprefix("GET ").replace("{id}", "<id>")
        for route in (*api.routes, *console.routes, *event_routes.routes)
        if not route.path.startswith("/console/")
    }
    assert names("operations", "HTTP") == real


def test_the_metrics_and_the_status_details_are_the_real_ones(broker, run_daemon):
    daemon = run_daemon(broker.url, bundle="none")
    assert names("operations", "Metrics") == set(
        re.findall(r"^# TYPE (tsa_\w+)", daemon.get("/metrics")[1], re.M)
    )
    described = dict(rows(section("operations", "HTTP")))["`/api/status`"]
    assert set(code_in(described)) == set(daemon.json("/api/status")) - fields(Status)


def test_the_changelog_has_this_version_and_its_formats():
    version = tomllib.loads(read("pyproject.toml"))["project"]["version"]
    assert f"\n## {version}" in read("CHANGELOG.md")
    table = read("CHANGELOG.md").partition("\n## Stored formats\n")[2]
    stated = {name: int(number.split(";")[0]) for name, number, _ in rows(table + "\n")}
    real = {"Event database": database.FORMAT_VERSION, "Bundle": bundle.FORMAT, "Data set": dataset.FORMAT}
    assert stated == real | {"A study's results": report.FORMAT}

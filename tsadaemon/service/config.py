"""The configuration: one TOML file, validated whole before any of it is used."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tsadaemon.detection.hazard import HazardLimits
from tsadaemon.errors import InputError
from tsadaemon.files import read_toml
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.service.host.addresses import host_and_port, is_loopback
from tsadaemon.service.host.paths import default_state_dir
from tsadaemon.service.outputs.base import Outputs, OutputSettings
from tsadaemon.service.outputs.webhook import WebhookSettings
from tsadaemon.service.section import Amount, Count, Location, Section, located

_MOST_MIB = 8
_MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_IN_TOML_TERMS = {
    "model_type": "expected a table",
    "tuple_type": "expected an array (for tables, write [[name]])",
    "path_type": "expected a path",
}


def _bundle(value: object, info: ValidationInfo) -> Path | Literal["none"]:
    if not isinstance(value, str | Path):
        raise ValueError("expected a path, or `none`")
    return "none" if value == "none" else located(Path(value), info)


def _topic_levels(text: str) -> str:
    if not all(text.split("/")) or not text.isprintable() or text[0] == "$" or {"+", "#"} & set(text):
        raise ValueError("expected topic levels such as `tsa` or `east/tsa`, with no wildcard or empty level")
    return text


class BrokerSettings(Section):
    url: str = "mqtt://127.0.0.1:1883"
    username: str | None = None
    password_file: Location | None = None
    ca_file: Location | None = None  # default: the system's authorities
    cert_file: Location | None = None
    key_file: Location | None = None
    allow_plaintext_password: bool = False

    @field_validator("url")
    @classmethod
    def _is_mqtt_url(cls, url: str) -> str:
        scheme, _, address = url.strip().rstrip("/").partition("://")
        if "@" in address:
            raise ValueError("keep credentials out of the URL: set broker.username and broker.password_file")
        try:
            host_and_port(address, _MQTT_PORTS[scheme.lower()])
        except (KeyError, ValueError):
            raise ValueError("expected mqtt://host:port or mqtts://host:port") from None
        return f"{scheme.lower()}://{address}"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need an mqtts:// URL")
        in_the_clear = not self.tls and not is_loopback(self.address[0])
        if self.password_file and in_the_clear and not self.allow_plaintext_password:
            raise ValueError(
                "the password would cross the network unencrypted: use mqtts://, or set "
                "allow_plaintext_password = true"
            )
        return self

    @property
    def tls(self) -> bool:
        return self.url.startswith("mqtts")

    @property
    def address(self) -> tuple[str, int]:
        scheme, _, address = self.url.partition("://")
        return host_and_port(address, _MQTT_PORTS[scheme])


class HttpSettings(Section):
    listen: str = "127.0.0.1:8139"
    token_file: Location | None = None
    hosts: tuple[str, ...] = ()  # the names by which browsers reach the daemon, besides its addresses
    cert_file: Location | None = None  # for HTTPS
    key_file: Location | None = None

    @field_validator("listen")
    @classmethod
    def _is_address(cls, listen: str) -> str:
        host_and_port(listen, 0)
        return listen

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not self.token_file and (self.hosts or not is_loopback(self.address[0])):
            raise ValueError("serving other machines needs http.token_file")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return host_and_port(self.listen, 8139)


class StoreSettings(Section):
    max_age_days: Amount = 400.0
    max_size_mb: Amount = 2000.0
    test_size_mb: Amount = 200.0  # test events have a budget of their own, so they displace no live one


class StreamSettings(Section):
    wait_ms: Annotated[Amount, Field(le=750)] = 100.0  # for a PMU's frame, once most PMUs have sent theirs

    @property
    def wait_s(self) -> float:
        return self.wait_ms / 1e3


class MarginsSettings(Section):
    enabled: Annotated[bool, Field(strict=True)] = True
    clearing_ms: Annotated[Amount, Field(ge=1, le=900)] = 80.0
    contingencies: Location | None = None
    pick_up: Annotated[tuple[int | str, ...], Field(max_length=100)] = ()  # default: the swing bus
    loads: str = "1:0:0"
    nice: Annotated[int, Field(strict=True, ge=0, le=19)] = 10


class Limits(Section):
    payload_kb: Annotated[Count, Field(le=4096)] = 4096
    pmus: Count = 4096
    test_runs: Count = 32


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class Config(Section):
    prefix: Annotated[str, Field(max_length=200), AfterValidator(_topic_levels)] = "tsa"
    instance: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] | None = None
    bundle: Annotated[Literal["none"] | Path, PlainValidator(_bundle)] | None = None  # None: the shipped one
    snapshot: Location | None = None  # a state estimator's RAW file
    snapshot_max_age_s: Amount = 1800.0
    state_dir: Location = Field(default_factory=default_state_dir)
    broker: BrokerSettings = Field(default_factory=BrokerSettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    webhooks: Outputs[WebhookSettings] = ()
    stream: StreamSettings = Field(default_factory=StreamSettings)
    hazards: HazardLimits = Field(default_factory=HazardLimits)
    margins: MarginsSettings = Field(default_factory=MarginsSettings)
    limits: Limits = Field(default_factory=Limits)
    log: LogSettings = Field(default_factory=LogSettings)
    channel_map: ChannelMap = Field(default_factory=ChannelMap)

    @property
    def outputs(self) -> list[OutputSettings]:
        """The settings of every output, from each key above whose type is `Outputs`."""
        tables = (one for _, value in self if isinstance(value, tuple) for one in value)
        return [one for one in tables if isinstance(one, OutputSettings)]


def load_config(path: Path | None, overrides: Mapping[str, object] | None = None) -> Config:
    """The file's settings, or the defaults. `overrides` has dotted keys; a value of None overrides none."""
    document = read_toml(path, "configuration", _MOST_MIB) if path else {}
    for key, value in (overrides or {}).items():
        section, _, name = key.rpartition(".")
        if value is not None and isinstance(table := _table(document, section), dict):
            table[name] = value
    try:
        return Config.model_validate(document, context=path.absolute().parent if path else None)
    except ValidationError as error:
        problems = "; ".join(_described(problem) for problem in error.errors()[:5])
        raise InputError(f"{path}: {problems}" if path else problems) from None


def _table(document: dict[str, Any], section: str) -> object:
    return document.setdefault(section, {}) if section else document


def _described(problem: Mapping[str, Any]) -> str:
    """Names the key, and never repeats the value: it may be a secret typed in the wrong place."""
    where = problem["loc"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in where)[1:]
    if problem["type"] != "extra_forbidden":
        return f"{key}: {_IN_TOML_TERMS.get(problem['type'], problem['msg'].removeprefix('Value error, '))}"
    near = difflib.get_close_matches(str(where[-1]).lower(), _keys_at(where[:-1]), n=1)
    return f"{key}: unknown key" + (f" (did you mean {near[0]}?)" if near else "")


def _keys_at(where: Sequence[str | int]) -> list[str]:
    model: type[BaseModel] = Config
    for part in where:
        if part in model.model_fields:
            model = _model_in(model.model_fields[str(part)].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)

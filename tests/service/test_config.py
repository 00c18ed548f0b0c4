import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsadaemon.cli.context import settings
from tsadaemon.errors import InputError
from tsadaemon.service.broker.mqtt import read_login
from tsadaemon.service.config import Config, load_config
from tsadaemon.service.reload import without_restart

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "tsadaemon.toml"
        path.write_bytes(text.encode(encoding))
        return load_config(path)

    return load


def test_the_defaults_stay_on_loopback():
    config = load_config(None)
    assert config.http.address == ("127.0.0.1", 8139)
    assert config.broker.address == ("127.0.0.1", 1883)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("prefx = 'a'", "prefx: unknown key (did you mean prefix?)"),
        ("[broker]\nusernme = 'a'", "broker.usernme: unknown key (did you mean username?)"),
        (
            "[[webhooks]]\nurl = 'http://h'\ntest = true",
            "webhooks[1].test: unknown key (did you mean tests?)",
        ),
        ("[[webhooks]]\nsend = 'alarms'", "webhooks[1].url: Field required"),
        ("[[webhooks]]\nurl = 'file:///x'", "webhooks[1].url: expected an http"),
        ("[[webhooks]]\nurl = 'http://h.test'\ntoken_file = 't'", "unencrypted"),
        (
            "[[webhooks]]\nurl = 'http://h'\n[[webhooks]]\nurl = 'http://h'",
            "webhooks: two have the same receiver",
        ),
        ("[store]\nmax_age_days = 0", "store.max_age_days"),
        ("[store]\nmax_size_mb = nan", "store.max_size_mb"),
        ("[limits]\npmus = true", "limits.pmus"),
        ("prefix = 'a/#'", "prefix: expected topic levels"),
        ("instance = 'a/b'", "instance:"),
        ("bundle = ''", "bundle: expected a path"),
        ("[broker]\nurl = 'tcp://h'", "broker.url: expected mqtt://"),
        ("[broker]\nurl = 'mqtt://h:99999'", "broker.url: expected mqtt://"),
        ("[broker]\nca_file = 'ca.pem'", "need an mqtts:// URL"),
        ("[broker]\nurl = 'mqtt://far.test'\nusername = 'u'\npassword_file = 'p'", "unencrypted"),
        ("[http]\nlisten = '0.0.0.0:8139'", "needs http.token_file"),
        ("[http]\nlisten = '8139'", "http.listen: expected HOST:PORT"),
        ("broker = 3", "broker: expected a table"),
        ("prefix = ", "not valid TOML"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_an_error_names_the_key(load, text, said):
    with pytest.raises(InputError, match=re.escape(said)):
        load(text)


@pytest.mark.parametrize("line", ["password = 'hunter2'", "url = 'mqtt://me:hunter2@h'"])
def test_a_password_in_the_wrong_place_is_not_repeated(load, line):
    with pytest.raises(InputError, match="password_file") as raised:
        load(f"[broker]\n{line}")
    assert "hunter2" not in str(raised.value)


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("prefix = 'a'\r\n[store]\r\nmax_age_days = 3\r\n", "utf-8-sig") == load(
        "prefix = 'a'\n[store]\nmax_age_days = 3.0"
    )
    with pytest.raises(InputError, match="save it as UTF-8"):
        load("prefix = 'a'", "utf-16")


def test_paths_start_at_the_file_and_options_at_the_shell(load, tmp_path):
    assert load("bundle = 'b'").bundle == tmp_path / "b"
    assert settings(tmp_path / "tsadaemon.toml", bundle="c").bundle == Path.cwd() / "c"
    assert settings(tmp_path / "tsadaemon.toml", bundle="none").bundle == "none"


def test_a_password_comes_from_a_systemd_credential(load, tmp_path, monkeypatch):
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/mqtt").write_text("hunter2 \n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    config = load("[broker]\nusername = 'u'\npassword_file = 'credential:mqtt'")
    assert read_login(config.broker).password == b"hunter2 "


def test_a_user_with_no_home_gets_the_systems_state_directory(monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME", "STATE_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 61_234)  # in no passwd file
    assert load_config(None).state_dir == Path("/var/lib/tsadaemon")


def test_a_reload_cannot_take_the_token_off_an_open_address(load):
    running = load("[http]\nlisten = '0.0.0.0:8139'\ntoken_file = 't'")
    config, held = without_restart(running, load("[limits]\ntest_runs = 2"))
    assert held == ["http.listen"]
    assert config.http == running.http
    assert config.limits.test_runs == 2


def _keys(model=Config, prefix=""):
    for name, field in model.model_fields.items():
        inner = next(iter(getattr(field.annotation, "__args__", ())), field.annotation)
        if hasattr(inner, "model_fields") and name != "channel_map":
            yield from _keys(inner, f"{name}.")
        else:
            yield prefix + name


def test_the_example_has_every_key(load):
    example = (ROOT / "deploy/tsadaemon.toml").read_text()
    config = load(re.sub(r"^# (?=\w+ = |\[\[)", "", example, flags=re.M).replace("mqtt://", "mqtts://"))
    for section in ("store", "stream", "hazards", "limits", "log"):
        assert getattr(config, section).model_dump() == getattr(Config(), section).model_dump()
    shown = set(re.findall(r"^(?:# )?(\w+) = ", example, re.M))
    assert {key.rpartition(".")[2] for key in _keys()} - {"channel_map"} <= shown


values = st.one_of(st.text(max_size=12), st.integers(), st.floats(), st.booleans(), st.lists(st.text()))


@given(
    st.dictionaries(st.sampled_from([key for key in _keys() if "webhooks" not in key]), values, max_size=3)
)
def test_any_value_is_taken_or_refused_by_name(overrides):
    try:
        load_config(None, overrides)
    except InputError as error:
        assert any(key.partition(".")[0] in str(error) for key in overrides)

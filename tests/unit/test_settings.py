from pathlib import Path

import pytest

from core.model.errors import HostError
from core.model.settings import FIELDS, flag_name
from space import settings


def load(**flags):
    return settings.load(flags, {}, None)


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    file = tmp_path / "space.toml"
    file.write_text("cpus = 3\nmax-cpus = 9\nmax_sandboxes = 5\n")
    loaded = settings.load({"cpus": "1"}, {"SPACE_CPUS": "4", "SPACE_MAX_CPUS": "7"}, file)
    assert (loaded.cpus, loaded.max_cpus, loaded.max_sandboxes) == (1, 7, 5)


@pytest.mark.parametrize("text", ["512", "512MB", "512MiB", "512 mb", "512Mi", "0.5G", " 512M "])
def test_sizes_as_people_type_them(text):
    assert load(memory=text).memory == 512


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("30m", 1800), ("1.5H", 5400)])
def test_durations(text, seconds):
    assert load(max_lifetime=text).max_lifetime == seconds


def test_addresses_and_urls():
    assert load(listen="[::1]:80").listen == ("::1", 80)
    assert load(listen="[::1]:80").listen.is_loopback
    assert not load(listen="0.0.0.0:80").listen.is_loopback
    assert load(public_url="https://a.example:8443/").public_url == "https://a.example:8443"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("memory", text) for text in ("1", "lots", "512KB", "-512", "1e9", "")),
        *(("listen", text) for text in ("7700", "host:99999", "http://host:1")),
        *(("public_url", text) for text in ("example.com", "https://a.example/path", "http://[")),
        ("cpus", "1.5"),
        ("runtime", "docker"),
        ("data_dir", ""),
    ],
)
def test_a_bad_value_names_its_flag(name, text):
    with pytest.raises(HostError, match=f"^{flag_name(name)} cannot be"):
        load(**{name: text})


def test_a_default_above_its_maximum_is_refused():
    with pytest.raises(HostError, match="--memory is above --max-memory"):
        load(memory="16GiB")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_saved_on_windows(tmp_path, encoding):
    file = tmp_path / "space.toml"
    file.write_bytes('cpus = 3\r\nmemory = "2GB"\r\n'.encode(encoding))
    loaded = settings.load({}, {}, file)
    assert (loaded.cpus, loaded.memory) == (3, 2048)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("memmory = 512", "unknown key 'memmory'. Did you mean 'memory'"),
        ("cpus = true", "write a whole number"),
        ("cpus = [1]", "must be a string, a number or a boolean"),
        ("max-cpus = 4\nmax_cpus = 5", "sets max_cpus twice"),
        ("memory = 2GB", r"space\.toml .*line 1"),
        ("cpus = 1\ntls = True", r"space\.toml .*line 2"),
    ],
)
def test_a_bad_file_says_why(tmp_path, content, message):
    file = tmp_path / "space.toml"
    file.write_text(content)
    with pytest.raises(HostError, match=message):
        settings.load({}, {}, file)


def test_a_file_in_utf16_is_refused_with_the_encoding_to_use(tmp_path):
    (file := tmp_path / "space.toml").write_text("cpus = 3", "utf-16")
    with pytest.raises(HostError, match=r"space\.toml as UTF-8"):
        settings.load({}, {}, file)


def test_paths_are_made_absolute_and_their_links_are_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link").symlink_to("real")
    loaded = load(data_dir="link", tls_cert="~/cert.pem", firecracker_dir="")
    assert (loaded.data_dir, loaded.tls_cert) == (tmp_path / "real", tmp_path / "cert.pem")
    assert loaded.firecracker_dir is None


def test_the_manual_has_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    for name, field in FIELDS.items():
        default = field.metadata["default"]
        assert f"| `{flag_name(name)}` | {f'`{default}`' if default else 'none'} |" in manual


def test_lists_as_people_write_them(tmp_path):
    file = tmp_path / "space.toml"
    file.write_text('egress_ceiling = ["a.test", "10.0.0.0/8"]')
    assert settings.load({}, {}, file).egress_ceiling == ("a.test", "10.0.0.0/8")
    assert load(egress_ceiling="a.test, *.b.test").egress_ceiling == ("a.test", "*.b.test")
    with pytest.raises(HostError, match="is not a host name"):
        load(egress_ceiling="https://a.test")


def test_a_bad_proxy_url_is_refused_without_its_password():
    with pytest.raises(HostError, match="write http://") as refusal:
        load(egress_proxy="socks5://me:hunter2@proxy.test:1")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "meant"),
    [("true", "local"), ('"True"', "local"), ('"On"', "local"), ('"FALSE"', "off"), ("0", "off")],
)
def test_booleans_in_any_case(tmp_path, text, meant):
    (file := tmp_path / "space.toml").write_text(f"tls = {text}  # A comment.\r\n")
    assert settings.load({}, {}, file).tls == meant
    assert settings.load({}, {"SPACE_TLS": text.strip('"')}, None).tls == meant


def test_a_misspelt_variable_is_named_with_the_nearest_real_one():
    others = dict.fromkeys(("SPACE_PORT", "SPACE_SERVICE_HOST", "SPACE_CPUS", "SPACE_CONFIG"), "1")
    assert settings.misspelt_variables(others) == []
    for name in ("SPACE_MEMMORY", "space_memory"):
        (warning,) = settings.misspelt_variables({name: "1"})
        assert warning.startswith(name)
        assert warning.endswith("Did you mean SPACE_MEMORY?")


@pytest.mark.parametrize(
    "url", ["http://bob:hunter2/x@proxy:1", "bob:hunter2@proxy", "ftp://:hunter2@p"]
)
def test_an_error_never_shows_a_proxys_password(url):
    with pytest.raises(HostError, match="write http") as failure:
        settings.load({"egress_proxy": url}, {}, None)
    assert "hunter2" not in str(failure.value)

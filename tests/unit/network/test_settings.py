import os
import re

import pytest

from cubake.errors import InputError
from cubake.network import client_settings as settings
from cubake.network import conda_config, pip_config
from cubake.redaction import redact
from helpers import write

PIP = ".config/pip/pip.conf"
UV = ".config/uv/uv.toml"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A machine with no settings but those that a test writes."""
    for name in list(os.environ):
        if re.match(r"(?i)(PIP|UV|CONDA|MAMBA|XDG|SSL)|\w+_(proxy|bundle)$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(settings, "is_readable", lambda p: tmp_path in p.parents and p.is_file())
    return tmp_path


def test_with_no_settings_each_client_keeps_its_defaults():
    assert pip_config.package_indexes() == [None]
    assert conda_config.channel_address() == "conda-forge"
    assert conda_config.network_variables() == pip_config.proxies() == {}
    assert pip_config.certificates() is None


def test_pips_order(home, monkeypatch):
    write(
        home,
        {
            ".pip/pip.conf": "[install]\nindex_url = http://install",
            PIP: "[global]\nindex-url = http://global\nextra-index-url =\n  http://a\n  http://b",
            "chosen": "[global]\nindex-url = http://chosen",
        },
    )
    assert pip_config.package_indexes() == ["http://install", "http://a", "http://b"]
    assert pip_config.uv_environment()["UV_EXTRA_INDEX_URL"] == "http://install http://a"
    assert pip_config.uv_environment()["UV_DEFAULT_INDEX"] == "http://b"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "chosen"))
    assert pip_config.package_indexes() == ["http://chosen"]
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert pip_config.package_indexes() == [None]
    monkeypatch.setenv("PIP_INDEX_URL", "http://variable")
    assert pip_config.package_indexes() == ["http://variable"]


def test_only_a_default_index_of_uvs_own_displaces_pips(home, monkeypatch):
    write(home, {PIP: "[global]\nindex-url = http://pip", UV: '[[index]]\nurl = "http://extra"'})
    assert pip_config.package_indexes() == ["http://extra", "http://pip"]
    monkeypatch.setenv("UV_DEFAULT_INDEX", "ours=http://uv/?a=b")
    assert pip_config.package_indexes() == ["http://extra", "http://uv/?a=b"]
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert pip_config.package_indexes() == ["http://uv/?a=b"]


def test_the_certificates_go_with_the_index(home, monkeypatch):
    write(home, {PIP: "[global]\ncert = ~/pip.pem", "pip.pem": "", "usual.pem": ""})
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "usual.pem"))
    assert pip_config.uv_environment()["SSL_CERT_FILE"] == str(home / "pip.pem")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://uv")
    assert pip_config.uv_environment()["SSL_CERT_FILE"] == str(home / "usual.pem")


def test_condarc_files_merge(home, monkeypatch):
    write(
        home,
        {
            "conda/condarc.d/site.yml": "custom_channels: {conda-forge: 'http://site'}",
            ".condarc": "custom_channels: {other: 'http://other'}\nchannels:\nauto_update: no",
        },
    )
    monkeypatch.setenv("CONDA_EXE", str(home / "conda/bin/conda"))
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "http://alias")
    assert conda_config.channel_address() == "http://site/conda-forge"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (PIP, "index-url = hunter2", "pip.conf: is not a valid"),
        (PIP, "[global]\ncert = /no/such.pem", "pip's cert names /no/such.pem"),
        (UV, 'index = "hunter2"', "uv.toml: index: has a value of the wrong kind"),
        (UV, "index-url = hunter2", "uv.toml"),
        (".condarc", "- hunter2", ".condarc: is not a valid"),
        (".condarc", "proxy_servers: hunter2", "proxy_servers: has a value of the wrong kind"),
        (".condarc", "ssl_verify: /no/such.pem", "ssl_verify names /no/such.pem"),
    ],
)
def test_a_mistake_is_named_and_not_quoted(home, name, text, expected):
    write(home, {name: text})
    with pytest.raises(InputError, match=expected) as raised:
        pip_config.uv_environment(), conda_config.network_variables()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@host/simple",
        "https://me@work:p@hunter2@host/simple",
        "https://hunter2@host/simple",
        "https://host/t/ab-hunter2.x/conda-forge",
        "https://host/f?private_token=hunter2",
        "https://host/f?a=1&X-Amz-Security-Token=hunter2&X-Amz-Signature=hunter2",
        "https://host/f?sv=1&sig=hunter2",
    ],
)
def test_credentials_are_hidden_in_messages(url):
    assert "hunter2" not in redact(f"could not get {url} today")
    assert re.fullmatch(
        r"could not get https://.*host/.* today", redact(f"could not get {url} today")
    )

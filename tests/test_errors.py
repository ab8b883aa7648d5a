import json
import shlex
import sys
from types import SimpleNamespace

import pytest

from hardwon.errors import MissingExtra

UV = '[tool]\nrequirements = [{name = "hardwon", %s directory = "/src"}]'


def pipx(spec):
    return "pipx_metadata.json", json.dumps({"main_package": {"package_or_url": spec}})


@pytest.mark.parametrize(
    ("record", "command", "extras"),
    [
        (("pyvenv.cfg", ""), "pip install", "server"),
        (("uv-receipt.toml", UV % ""), "uv tool install", "server"),
        (("uv-receipt.toml", UV % 'extras = ["js"],'), "uv tool install", "js,server"),
        (("uv-receipt.toml", "[damaged"), "pip install", "server"),
        (pipx("/my [old] src"), "pipx install --force", "server"),
        (pipx("/src[js,jev]"), "pipx install --force", "jev,js,server"),
        (pipx("hardwon[js] @ git+file:///src"), "pipx install --force", "js,server"),
    ],
)
def test_a_missing_extra_is_added_by_the_same_installer_and_the_others_stay(
    record, command, extras, tmp_path, monkeypatch
):
    (tmp_path / record[0]).write_text(record[1])
    installed = SimpleNamespace(read_text=lambda name: '{"url": "file:///src"}')
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [installed])
    shown = str(MissingExtra("The server", "server")).partition("Run: ")[2]
    assert shlex.split(shown) == [*command.split(), f"hardwon[{extras}] @ file:///src"]

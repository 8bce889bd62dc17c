import json
import re

import pytest
from typer.main import get_command

from sensorday.cli.main import app
from sensorday.settings import Settings
from tests.support.contract import at
from tests.support.manual import blocks, page, run_shell, section
from tests.support.service import Server, device_path

COMMANDS = get_command(app).commands


def variables(text):
    return set(re.findall(r"SENSORDAY_[A-Z0-9_]+", text))


def test_every_setting_is_described_and_none_is_invented():
    names = (field.validation_alias or f"SENSORDAY_{name.upper()}" for name, field in Settings.model_fields.items())
    assert variables(section("commands.md", "Settings")) == variables(" ".join(names))


def test_every_command_is_listed():
    assert set(re.findall(r"`sensorday (\w+)", page("commands.md"))) == set(COMMANDS)


@pytest.mark.parametrize("name", ["serve", "token", "export", "delete"])
def test_every_option_is_described_and_none_is_invented(name):
    commands = getattr(COMMANDS[name], "commands", {name: COMMANDS[name]}).values()
    options = {one for command in commands for option in command.params for one in option.opts if one.startswith("--")}
    rows = re.findall(rf"^\| `sensorday {name}\b.*", page("commands.md"), re.MULTILINE)
    assert set(re.findall(r"--[a-z-]+[a-z]", section("commands.md", name) + "".join(rows))) == options


@pytest.mark.slow
def test_examples_run_with_only_the_data_folder_to_go_by(new_backend, tmp_path):
    with Server(new_backend("embedded"), SENSORDAY_ADMIN_TOKEN=None) as server:
        for device in ("gh-1", "gh-2"):
            server.post(device, [at("2025-06-30T12:00Z", t=1), at("2025-07-01T12:00Z", t=2)])
            server.http.patch(device_path(device), json={"group": "greenhouses"})
        printed = run_shell("".join(blocks("commands.md", "sh")), tmp_path, **server.backend.environment)
    assert "Greenhouse gateway" in printed
    assert [line[:5] for line in (tmp_path / "june.csv").read_text().splitlines()[1:]] == ["gh-1,", "gh-2,"]
    lines = (tmp_path / "since-june.ndjson").read_text().splitlines()
    assert [json.loads(line)["values"]["t"] for line in lines] == [1, 2, 1, 2]

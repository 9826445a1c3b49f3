"""`vkops report` outlives its parts. The kit's test runs the real ones."""

import getpass
import json
from pathlib import Path

import pytest

from vkops import cli
from vkops.diagnostics import markdown
from vkops.diagnostics.report import parts, runner

FAKES = """
import os, pathlib, time, getpass
from vkops.diagnostics.report.parts import PARTS, Part

def part(then):
    def rows(settings):
        yield "rows", {"name": "before"}
        yield from then() or ()
    return Part(rows, 0, 0)

PARTS.update(
    crashes=part(os.abort),
    hangs=part(lambda: time.sleep(600)),
    raises=part(lambda: open(pathlib.Path.home() / "my files" / getpass.getuser())),
    wrong=part(lambda: [("faults", {"fault": "1 of 4 differ"})]),
    works=part(lambda: None),
)
"""


@pytest.mark.slow
def test_a_crash_or_a_hang_costs_only_its_part(tmp_path, monkeypatch):
    for name in list(parts.PARTS):
        monkeypatch.delitem(parts.PARTS, name)
    names = ("hangs", "crashes", "raises", "wrong", "works")
    for name in names:
        monkeypatch.setitem(parts.PARTS, name, parts.Part(None, 5 if name == "hangs" else 60, 0))
    monkeypatch.setattr(runner, "WORKER", FAKES + runner.WORKER)
    assert cli.main(["report", str(tmp_path / "new/folder")]) == 1
    found = json.loads((tmp_path / "new/folder/report.json").read_text())["parts"]
    assert [found[name]["status"] for name in names] == [
        *("timed out after 5 s", "crashed with code -6", "failed", "wrong results", "ok")
    ]
    assert all(found[name]["tables"]["rows"] == [{"name": "before"}] for name in names)
    assert "FileNotFoundError" in found["raises"]["output"]
    for path in (tmp_path / "new/folder").iterdir():
        assert "timed out" in path.read_text()
        assert str(Path.home()) not in path.read_text()
        assert getpass.getuser() not in path.read_text()


def test_the_limits_add_up_to_what_the_manual_says():
    slack = len(parts.PARTS) + 3  # For killing each part, and for starting.
    assert sum(part.seconds for part in parts.PARTS.values()) + slack < 8 * 60
    assert sum(part.quick_seconds for part in parts.PARTS.values()) + slack < 2 * 60


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/home/ada l/.venv/vkops/device.py", line 3', 'File "device.py", line 3'),
        (r"C:\Users\ada\vkops\device.py", "device.py"),
        ("denied to ada in adaptive_avg_pool2d", "denied to USER in adaptive_avg_pool2d"),
        ("blocks/4 moves 3 GB/s", "blocks/4 moves 3 GB/s"),
    ],
)
def test_names_and_folders_are_left_out(text, shown, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada l")
    monkeypatch.setenv("LOGNAME", "ada")
    assert runner.anonymous(text) == shown


def test_a_drivers_words_stay_text():
    assert markdown.table([{"name": "<b>a|b</b>\n*c*"}]).endswith(r"| \<b\>a\|b\</b\> \*c\* |")


@pytest.mark.slow
def test_no_driver_still_gives_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    assert cli.main(["report", "--quick", str(tmp_path)]) == 1
    assert "no Vulkan driver was found" in (tmp_path / "report.md").read_text()
    assert "mesa-vulkan-drivers" in capsys.readouterr().err

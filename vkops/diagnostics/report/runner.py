"""Runs a part in a process of its own, under a time limit."""

from __future__ import annotations

import getpass
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vkops.diagnostics.report.parts import FAULTS, PARTS, ReportSettings

# The worker takes this process's path, and so its vkops, whatever the current folder holds.
WORKER = "import sys; sys.path[:] = sys.argv[4:]; import vkops.diagnostics.report.worker"
# A part works for this share of its limit. The rest is for finishing what it has begun.
_WORKING_SHARE = 0.65
_SHOWN_LINES = 30


def anonymous(text: str) -> str:
    """Return the text without the home folder, any other folder, or the user's name."""
    home = os.path.expanduser("~").rstrip("/\\")
    text = text.replace(home, "/~") if home else text
    text = re.sub(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^\s\"'/\\]*[/\\])+", "", text)
    with suppress(OSError, KeyError):  # A container's user may have no name.
        text = re.sub(rf"\b{re.escape(getpass.getuser())}\b", "USER", text)
    return text


def _wait(process: subprocess.Popen[bytes], seconds: float) -> str:
    """Wait for a part's process or kill it at its time limit, and return its status in words."""
    try:
        code = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"timed out after {seconds:.0f} s"
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # One that is stuck in the driver cannot die.
            process.wait(1)
    return "ok" if code == 0 else "failed" if code == 1 else f"crashed with code {code}"


def _tables(lines: str) -> dict[str, list[Any]]:
    """Return the rows that a worker wrote, by the name of their table."""
    tables: dict[str, dict[object, Any]] = {}
    for line in lines.split("\n")[:-1]:  # The last one is empty, or was cut short.
        name, row = json.loads(line)
        tables.setdefault(name, {})[next(iter(row.values()))] = row
    if FAULTS in tables:
        tables[FAULTS] = {key: {"fault": anonymous(str(key))} for key in tables[FAULTS]}
    return {name: list(rows.values()) for name, rows in tables.items()}


def run(name: str, settings: ReportSettings, scratch: Path, spare: float) -> dict[str, Any]:
    """Run one part with `spare` seconds on top of its limit, and return what it found.

    The user's own cache and tuning are neither read nor changed.
    """
    seconds = PARTS[name].limit(settings)
    rows, log, start = scratch / f"{name}.jsonl", scratch / f"{name}.log", time.time()
    rows.touch()
    given = json.dumps(asdict(replace(settings, deadline=start + _WORKING_SHARE * seconds)))
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-c", WORKER, name, given, rows, *sys.path],
            env=os.environ | {"VKOPS_CACHE_DIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        status = _wait(process, seconds + spare)
    tables = _tables(rows.read_text("utf-8"))
    said = log.read_text("utf-8", "replace").splitlines()[-_SHOWN_LINES:]
    return {
        "status": "wrong results" if status == "ok" and FAULTS in tables else status,
        "seconds": round(time.time() - start, 1),
        "tables": tables,
        "output": anonymous("\n".join(said)),
    }

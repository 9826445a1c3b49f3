"""Check, tune and time this device, and write report.md and report.json.

Takes under 8 minutes. A part that crashes or hangs is recorded, and the rest go on.
The report holds no user name or folder, so it can be pasted into a bug report.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from vkops.cli import display, flags
from vkops.diagnostics import facts, markdown
from vkops.diagnostics.report import runner
from vkops.diagnostics.report.parts import PARTS, ReportSettings
from vkops.support import files


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="made if it is missing")
    parser.add_argument("--quick", action="store_true", help="do less, in under 2 minutes")
    flags.add_device(parser)


def _page(report: dict[str, Any]) -> str:
    parts = report["parts"]
    overview = [
        {"part": n, "status": p["status"], "seconds": p["seconds"]} for n, p in parts.items()
    ]
    paragraphs = ["# vkops report", report["versions"], markdown.table(overview)]
    for name, part in parts.items():
        paragraphs.append(f"## {name.capitalize()}")
        for title, rows in part["tables"].items():
            paragraphs += [f"### {title.capitalize()}", markdown.table(rows)]
        if part["output"]:
            paragraphs += ["### Output", markdown.verbatim(part["output"])]
    return "\n\n".join(paragraphs) + "\n"


def _write(report: dict[str, Any], folder: Path) -> None:
    for name, text in ("report.json", json.dumps(report, indent=1)), ("report.md", _page(report)):
        with files.replacing(folder / name) as partial:
            partial.write_text(text, "utf-8")


def execute(options: argparse.Namespace) -> int:
    settings = ReportSettings(options.device, options.runtime, options.stand_in, options.quick)
    parts: dict[str, Any] = {
        n: {"status": "not run", "seconds": 0, "tables": {}, "output": ""} for n in PARTS
    }
    report = {"versions": facts.versions(), "quick": options.quick, "parts": parts}
    options.folder.mkdir(parents=True, exist_ok=True)
    spare = 0.0
    with tempfile.TemporaryDirectory() as scratch, display.Progress(len(PARTS)) as progress:
        for done, name in enumerate(PARTS):
            _write(report, options.folder)  # A GPU's fault can take the whole machine down.
            progress.show(done, name)
            parts[name] = part = runner.run(name, settings, Path(scratch), spare)
            spare += PARTS[name].limit(settings) - part["seconds"]
            if part["status"] != "ok":
                last_words = part["output"].rpartition("\n")[2]
                display.say(f"{name}: {part['status']}. {last_words}")
    _write(report, options.folder)
    print(f"Wrote report.md and report.json in {options.folder}")
    return any(part["status"] != "ok" for part in parts.values())

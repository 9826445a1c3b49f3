"""Runs Python in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(*arguments, cwd=ROOT, timeout=600, **environment):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    merged = {**os.environ, "PYTHONPATH": path, **environment}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=merged, capture_output=True, text=True, timeout=timeout
    )


def succeed(*arguments, **options):
    done = python(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def script(code, **options):
    return succeed("-c", textwrap.dedent(code), **options)


def peak_bytes(code, **options):
    """Of a process of its own. Unlike `ru_maxrss`, this does not start from its parent's."""
    report = "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    return 1024 * int(script(f"{textwrap.dedent(code)}\n{report}", **options).stdout.split()[-1])

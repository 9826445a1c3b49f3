"""Each workload's time over the last release's, which `make bench` unpacks."""

from __future__ import annotations

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from vkops.diagnostics.bench import timing, workloads

_ROOT = Path(__file__).parent.parent
_TREES = {"now": _ROOT, "then": _ROOT / ".deps/release"}
_MILLISECONDS = 1000  # Timed for each. Fifteen turns of a short workload cannot tell a tenth.
# It runs each workload that it is told, array to array, and checks it the first time.
_WORKER = """
import functools, sys, vkops
from vkops.diagnostics.bench import measure, workloads

@functools.lru_cache(1)
def checked(name):
    case = next(w for w in workloads.load() if w.id == name).case()
    call = functools.partial(case.function(vkops), *case.operands)
    measure.verify(name, call(), case.expected, exact=case.is_exact)
    return call

with vkops.Device(sys.argv[1], runtime="vulkan"):
    for line in sys.stdin:
        checked(line.strip())()
        print(flush=True)
"""


def _run(worker: subprocess.Popen[str], name: str) -> None:
    assert worker.stdin
    assert worker.stdout
    print(name, file=worker.stdin, flush=True)
    if not worker.stdout.readline():
        raise RuntimeError(f"{name} failed; its error is above")


def ratios(which: str) -> dict[str, float]:
    """Return each workload's time now over its time in the last release.

    One process cannot import both, so each has its own, and they take turns.
    """
    command, pipe, found = [sys.executable, "-c", _WORKER, which], subprocess.PIPE, {}
    start = partial(subprocess.Popen, command, stdin=pipe, stdout=pipe, text=True)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(start(cwd=tree)) for name, tree in _TREES.items()}
        for workload in workloads.load():
            calls = {name: partial(_run, worker, workload.id) for name, worker in workers.items()}
            for call in calls.values():
                call()
            turns = int(_MILLISECONDS / timing.alternate(calls, 1)["then"])
            times = timing.alternate(calls, min(max(turns, 5), 75))
            found[workload.id] = times["now"] / times["then"]
    return found

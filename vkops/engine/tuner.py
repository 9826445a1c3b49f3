"""Tunes the calls that run often, on their own operands, by the device's clock.

Like a profiler, it looks at one call in every so many bytes that calls move, and credits all those
bytes to that call's task. A task earns a share of its time, and spends that on heats between its
champion and one rival after another.
"""

from __future__ import annotations

import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from vkops.compiler.target import Choice
from vkops.engine import heats
from vkops.engine.executor import Executor
from vkops.engine.plan import Plan
from vkops.engine.sliced import Sliced
from vkops.errors import DeviceError, DeviceLostError, OutOfMemoryError
from vkops.runtime.manifest import Kernel
from vkops.schedules import search, tuning
from vkops.schedules.task import Task

# Tuning may spend this share of a task's time. A heat may overrun, and the total must stay within a
# twentieth.
SHARE = 1 / 25
_SAMPLE_BYTES = 16 << 20
# Before its first heat, a task must be this old, and have used this much device time, in seconds.
_LEAST_AGE, _LEAST_USE = 2, 0.25
_UNTIMED_RUNS = 30  # A task is first timed after this many runs, which spreads that cost.
_RUNS_IN_A_HEAT = 4
_WORTHWHILE = 1.05  # A smaller gain is likely to be noise.
_log = logging.getLogger("vkops")


class Race:
    """One task's search for its fastest choice, and its account of time."""

    def __init__(self, task: Task[Any]) -> None:
        self.task, self.champion, self.gain = task, search.current(task), 1.0
        self.faults: list[str] = []
        # These are the seconds that its calls took, and that tuning it took.
        self.used = self.spent = 0.0
        self._started, self._untimed_bytes, self._rate = time.monotonic(), 0.0, math.inf
        self._rivals, known = search.rivals(task), task.target.choices.get(task.own_key)
        self.rival = None if known and known.is_final else next(self._rivals, None)
        self.is_over = bool(known and known.is_final)

    @property
    def is_timed(self) -> bool:
        return self._rate < math.inf

    def earn(self, nbytes: float) -> None:
        """Credit the task with the time that moving this many bytes takes."""
        self._untimed_bytes += nbytes
        if self.is_timed:
            estimate, self._untimed_bytes = self.used + self._untimed_bytes * self._rate, 0
            self.used = min(estimate, time.monotonic() - self._started)

    def note_time(self, plan: Plan, seconds: float) -> None:
        """Keep the lowest rate that was seen, so that small shapes do not inflate the account."""
        self._rate = min(self._rate, seconds / plan.nbytes)

    def can_pay(self, plan: Plan) -> bool:
        """Return whether the task has earned enough time for its next turn."""
        if not self.is_timed:
            is_old = time.monotonic() - self._started >= _LEAST_AGE
            return is_old and self._untimed_bytes >= _UNTIMED_RUNS * plan.nbytes
        cost = _RUNS_IN_A_HEAT * self._rate * plan.nbytes
        return self.used >= _LEAST_USE and self.spent + cost <= SHARE * self.used

    def judge(self, gain: float) -> None:
        """Take the rival's gain over the champion, and go on to the next rival."""
        if self.rival:
            if has_won := gain >= _WORTHWHILE:
                self.champion, self.gain = self.rival, self.gain * gain
            try:
                self.rival = self._rivals.send(has_won)
            except StopIteration:
                self.rival = None
        self.is_over = not self.rival


class Tuner:
    """One device's races, and the thread that builds their rivals.

    `owner` gives the device, which is held while a thread works for it.
    """

    def __init__(
        self,
        executor: Executor,
        owner: Callable[[], object],
        store: Callable[[tuning.Entries], object],
        is_on: bool,
    ) -> None:
        self._executor, self._owner, self._store = executor, owner, store
        self._random, self._thread = random.Random(0), ThreadPoolExecutor(1, "vkops-tuner")
        self._jobs: list[Future[Any]] = []
        self._building: dict[str, Future[Any]] = {}  # The key is the race's.
        self._focus: tuple[str, float] | None = None
        self.races: dict[str, Race] = {}
        self.countdown = self._interval = float(_SAMPLE_BYTES) if is_on else math.inf

    def look_at(self, plan: Plan, operands: Sequence[Any]) -> None:
        """Take a turn before this call runs. The engine calls this when the countdown is over."""
        if self._focus:
            self._run_to_the_end(plan, operands, *self._focus)
            return
        moved = self._interval - self.countdown
        # The interval varies, or it could meet the same call of a loop every time.
        self.countdown = self._interval = _SAMPLE_BYTES * (0.5 + self._random.random())
        if Sliced in map(type, operands) or self._executor.stream.is_captured:
            return
        for key, task in plan.tasks.items():
            race = self.races.get(key) or self.races.setdefault(key, Race(task))
            if not race.is_over or self._is_behind(plan):
                race.earn(moved)
                if race.can_pay(plan):
                    self._paid_turn(race, plan, operands)
                return

    @contextmanager
    def focused(self, key: str, deadline: float) -> Iterator[dict[str, Race]]:
        """Within a `with`, make a call run the whole race of its task with this key.

        Nothing that it finds is kept.

        No heat starts after the deadline, which is by `time.time`.
        """
        before = self.countdown, self.races, self._executor.target
        self._focus, self.countdown, self.races = (key, deadline), -math.inf, {}
        try:
            yield self.races
        finally:
            self._focus, (self.countdown, self.races, self._executor.target) = None, before

    def close(self) -> None:
        wait(self._jobs)
        self._thread.shutdown(wait=False)

    def _is_behind(self, plan: Plan) -> bool:
        """Return whether there is a winner that this plan has not met."""
        choices = self._executor.target.choices
        return any(plan.choices_met.get(key) != choices.get(key) for key in plan.tasks)

    def _run_to_the_end(
        self, plan: Plan, operands: Sequence[Any], key: str, deadline: float
    ) -> None:
        for task in plan.every_task() if plan.is_whole else ():
            if key in (task.key, task.stage.kind) and not self.races:
                race = self.races[task.own_key] = Race(task)
                plan = plan.made_again(self._executor)
                while not race.is_over and time.time() < deadline:
                    self._turn(race, plan, operands)
                    wait(self._jobs)
                return

    def _paid_turn(self, race: Race, plan: Plan, operands: Sequence[Any]) -> None:
        """Take one turn of a race, and charge its time to the task."""
        if (job := self._building.get(race.task.own_key)) and not job.done():
            return
        self._executor.stream.drain()  # The wait for earlier calls is no cost of tuning.
        start = time.perf_counter()
        try:
            if race.is_timed:
                self._turn(race, plan, operands)
            else:
                views = heats.on_device(self._executor, plan, operands)
                race.note_time(plan, heats.Runner(self._executor, plan, views).seconds())
        except OutOfMemoryError:
            # It tries again once the task has run for twice as long.
            race.spent += race.used * SHARE
        except DeviceLostError:
            raise
        except DeviceError as error:  # Its queue may have no timestamps.
            _log.warning("vkops does not tune %s: %s", race.task.own_key, error)
            self.countdown = math.inf
        finally:
            race.spent += time.perf_counter() - start

    def _turn(self, race: Race, plan: Plan, operands: Sequence[Any]) -> None:
        """Race the plan against the next rival, or first against winners that it has not met."""
        executor, key = self._executor, race.task.own_key
        is_behind = self._is_behind(plan)
        choice = race.champion if is_behind or not race.rival else race.rival
        tried = executor.target if is_behind else tuning.applied(executor.target, {key: choice})
        with executor.planning(tried) as kernels:
            rival = plan.made_again(executor)
        if (gain := self._gain(race, choice, plan, rival, kernels, operands)) is None:
            return
        if gain >= (1 if is_behind else _WORTHWHILE):
            plan.adopt(rival)
        if not is_behind:
            race.judge(gain)
            self._publish(race, has_won=gain >= _WORTHWHILE)
        plan.choices_met = executor.target.choices

    def _gain(
        self,
        race: Race,
        choice: Choice,
        plan: Plan,
        rival: Plan,
        kernels: list[Kernel],
        operands: Sequence[Any],
    ) -> float | None:
        """Return the rival's gain, which is 0 if it is wrong, or None if it is not known yet."""
        if rival.job.commands.batches == plan.job.commands.batches:
            return 1
        key, runtime = race.task.own_key, self._executor.runtime
        if (job := self._building.pop(key, None)) and (error := job.exception()):
            return self._leave_out(race, choice, f"it does not build ({error})")
        kernels += heats.helper_kernels(self._executor, plan)
        if missing := [kernel for kernel in kernels if not runtime.is_prepared(kernel)]:
            self._building[key] = self._in_background(lambda: [*map(runtime.prepare, missing)])
            return None
        views = heats.on_device(self._executor, plan, operands)
        runners = [heats.Runner(self._executor, one, views) for one in (plan, rival)]
        for runner in runners:
            runner.wipe()
            runner.seconds()
        right, found = (runner.bits() for runner in runners)
        if not all(map(np.array_equal, right, found)):
            return self._leave_out(race, choice, "its result differs from the default's")
        if not (self._focus or any(map(np.any, right))):  # A result of zeros proves nothing.
            return None
        usual, seconds = heats.timed(*runners)
        race.note_time(plan, min(usual, seconds))
        return usual / seconds if seconds else 1.0

    def _leave_out(self, race: Race, choice: Choice, reason: str) -> float:
        race.faults.append(f"{race.task.own_key} is left out with {choice}, because {reason}")
        if not self._focus:
            _log.warning("vkops: %s; please report this, with `vkops report`", race.faults[-1])
        return 0

    def _publish(self, race: Race, has_won: bool) -> None:
        """Give a new or a final champion to later plans, and to later processes."""
        if has_won or race.is_over:
            entries = {race.task.own_key: race.champion._replace(is_final=race.is_over)}
            self._executor.target = tuning.applied(self._executor.target, entries)
            if not self._focus:
                self._in_background(lambda: self._store(entries))

    def _in_background(self, work: Callable[[], object]) -> Future[Any]:
        job: Future[Any] = Future()
        with suppress(RuntimeError):  # Python is exiting, and starts no more work.
            job = self._thread.submit(lambda _owner: work(), self._owner())
            self._jobs = [*(other for other in self._jobs if not other.done()), job]
        return job

"""Choosing and opening a device."""

from __future__ import annotations

import dataclasses
import functools
import logging
import numbers
import operator
import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NoReturn

from vkops import runtime as runtimes
from vkops.compiler.target import Target
from vkops.engine import features
from vkops.engine.engine import Engine, enter_driver
from vkops.engine.executor import Executor
from vkops.engine.pool import MemoryUse
from vkops.errors import Argument, ArgumentError, ArgumentTypeError, DeviceError
from vkops.runtime import hints
from vkops.runtime.protocol import ALIGNMENT, DeviceInfo, Limits
from vkops.schedules import tuning

STAND_INS = ("discrete", "integrated")
_PREFERENCE = ("discrete", "integrated", "virtual", "other", "software")
_COUNTERS = ("allocations", "pipelines", "recordings", "submissions")
_LEAST = {
    "shared_bytes": 8192,
    "binding_bytes": 4096,
    "memory_bytes": 4096,
    "stream_bytes": 16384,
    "storage_buffers": 4,
    "result_bytes": 0,
}

_entered: ContextVar[tuple[Device, ...]] = ContextVar("vkops.device", default=())
_opening = threading.RLock()
_default: Device | None = None


def devices() -> list[DeviceInfo]:
    """Return the machine's Vulkan devices.

    Each has an `.index`, a `.name`, a `.vendor`, a `.driver`, a `.vulkan_version` and `.limits`.
    Its `.kind` is "discrete", "integrated", "virtual", "other" or "software".

    If there is none, it raises an error that says what to install.
    """
    enter_driver()
    with _opening:
        from vkops.runtime.vulkan.adapters import adapters  # This loads the Vulkan loader.

        return [adapter.info for adapter in adapters()]


def _choose(which: int | str | None) -> DeviceInfo:
    """Return the best device that matches an index or a part of a name."""
    name = "which"
    if which is None:
        name, which = "VKOPS_DEVICE", os.environ.get("VKOPS_DEVICE") or None
    if isinstance(which, bool) or not (which is None or isinstance(which, (numbers.Integral, str))):
        raise ArgumentTypeError(
            Argument("which", which), fix="give a device's index, or part of its name"
        )
    found = matches = devices()
    if which is not None:
        # Mesa's lavapipe calls itself llvmpipe.
        text = str(which).lower().replace("lavapipe", "llvmpipe")
        by_index = not isinstance(which, str) or (text.isdigit() and len(text) <= 2)
        matches = [
            d for d in found if (text == str(d.index) if by_index else text in d.name.lower())
        ]
    if not matches:
        listed = ", ".join(f"{info.index} ({info.name})" for info in found)
        raise DeviceError(
            f"{name}={which!r} matches no device; give one of {listed}, or install that"
            + (
                f" device's driver: {hint}"
                if (hint := hints.hidden_gpu(found))
                else " device's driver"
            )
        )
    best = min(matches, key=lambda info: _PREFERENCE.index(info.kind))
    if which is None and best.kind == "software":
        _say_once(
            f"vkops is running on the CPU, through the software driver {best.name};"
            f" {hints.install_hint(found)}. To accept it, set VKOPS_DEVICE={best.index}"
        )
    return best


_say_once = functools.cache(logging.getLogger("vkops").warning)


def _standing_in(limits: Limits, kind: object) -> Limits:
    """Return the limits with which a device is a stand-in for this kind of GPU.

    The integrated stand-in plays an APU, whose memory is uncached.
    """
    if kind == limits.kind:
        return limits
    if kind not in STAND_INS:
        raise ArgumentError(
            Argument("limits"), f" holds kind={kind!r}", fix=f"give {' or '.join(STAND_INS)}"
        )
    return dataclasses.replace(
        limits,
        kind=str(kind),
        unified_memory=limits.unified_memory and kind == "integrated",
        readable_memory=False,
        texel_reads=False,
    )


def _lowered(limits: Limits, changes: Mapping[str, Any]) -> Limits:
    """Return the limits with a caller's changes, each of which is checked."""
    own = dataclasses.asdict(_standing_in(limits, changes.get("kind", limits.kind)))
    for name, value in changes.items():
        if name == "kind":
            continue
        if name not in own:
            raise ArgumentError(
                Argument("limits"), f" holds {name!r}", fix=f"give any of {', '.join(own)}"
            )
        least = 0 if isinstance(own[name], bool) else _LEAST.get(name, 1)
        most = (
            1 << 62 if name in ("stream_bytes", "dispatch_work", "result_bytes") else int(own[name])
        )
        if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
            raise ArgumentError(
                Argument("limits"),
                f" holds {name}={value!r}",
                fix=f"give an integer from {least} to {most}",
            )
        own[name] = type(own[name])(value)
    own["stream_bytes"] = min(own["stream_bytes"], own["memory_bytes"])
    own["readable_memory"] &= own["unified_memory"]
    own["binding_bytes"] -= own["binding_bytes"] % ALIGNMENT
    return Limits(**own)


def _tunes(given: bool | None, info: DeviceInfo, runtime: str) -> bool:
    """Return whether to tune. Kompute has no timestamps on a GPU, and cannot build ahead."""
    if given is None:
        setting = os.environ.get("VKOPS_TUNE") or ("off" if info.kind == "software" else "on")
        if setting not in ("on", "off"):
            raise ArgumentError(f"VKOPS_TUNE={setting!r} is unknown", fix="give on or off")
        return setting == "on" and runtime == "vulkan"
    if not isinstance(given, bool):
        raise ArgumentTypeError(Argument("tune", given), fix="give True, False or None")
    if given and runtime != "vulkan":
        raise ArgumentError(
            Argument("tune", True), f" does not work on {runtime}", fix="give runtime='vulkan'"
        )
    return given


class Device:
    """An open Vulkan device, with its own memory pool and queue. Threads may share one.

    `which` is an index or part of a name, and `runtime` is "kompute" or "vulkan". They default to
    `VKOPS_DEVICE` and `VKOPS_RUNTIME`, and then to the best device. The default runtime is Kompute
    only on a software driver, if it is installed. `limits` overrides fields of `.limits`. With
    `tune`, calls that run often are tuned by the device's clock. It defaults to `VKOPS_TUNE`, and
    then to True on a GPU. `with device:` makes it this thread's current device.

    `.info` is its entry in `devices()`. `.runtime`, `.limits` and `.tunes` hold what was chosen.
    """

    def __init__(
        self,
        which: int | str | None = None,
        *,
        runtime: str | None = None,
        limits: Mapping[str, int | str] | None = None,
        tune: bool | None = None,
    ) -> None:
        self.info = _choose(which)
        is_asked = tune or (tune is None and os.environ.get("VKOPS_TUNE") == "on")
        usual = "vulkan" if is_asked else runtimes.default(self.info)
        self.runtime = runtime or os.environ.get("VKOPS_RUNTIME") or usual
        self.tunes = _tunes(tune, self.info, self.runtime)
        self.limits = _lowered(runtimes.limits_of(self.runtime, self.info), limits or {})
        target = tuning.load(self.info, self.limits)
        with _opening:
            opened = runtimes.open_runtime(self.runtime, self.info, self.limits)
        store = functools.partial(tuning.add, self.info, self.limits.kind)
        self._engine = Engine(executor := Executor(opened, target), self, store, self.tunes)
        executor.features = features.of(executor, shares_groups=self.runtime == "kompute")
        self.empty_cache()

    @property
    def name(self) -> str:
        """The driver's name for the device."""
        return self.info.name

    def __repr__(self) -> str:
        return f"vkops.Device({self.name!r}, runtime={self.runtime!r})"

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(f"{self} cannot be pickled", fix="let each process open its own")

    def __enter__(self) -> Device:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])

    def synchronize(self) -> None:
        """Wait until all queued work is done."""
        self._engine.guarded(lambda executor: executor.stream.drain())

    def memory(self) -> MemoryUse:
        """Return the bytes `in_use`, those `cached` for later calls, and the `peak` in use."""
        return self._engine.guarded(lambda executor: executor.pool.use())

    def empty_cache(self) -> None:
        """Wait for queued work, and give cached memory back to the driver."""
        self._engine.guarded(lambda executor: executor.pool.empty())

    def counters(self) -> dict[str, int]:
        """Return counts of what the device has done, and of the driver's objects that it holds.

        The keys are allocations, pipelines, recordings, submissions, dispatches, transfers and
        objects.
        """
        return self._engine.guarded(
            lambda executor: (
                {name: executor.runtime.counters[name] for name in _COUNTERS}
                | executor.stream.counters()
                | {"objects": executor.runtime.collect()}
            )
        )

    def close(self) -> None:
        """Free everything now, except pinned arrays. The device's Tensors become unusable."""
        self._engine.close()


def target_of(device: Device) -> Target:
    return device._engine.executor.target


# The rest of the package uses this. It is not on the class, so that it is not public.
engine_of: Callable[[Device], Engine] = operator.attrgetter("_engine")


def current_if_open() -> Device | None:
    """Return the current device, or None if it would first have to be opened."""
    if entered := _entered.get():
        return entered[-1]
    if _default and not (_default._engine.is_closed or _default._engine.is_lost):
        return _default
    return None


def current_device() -> Device:
    """Return the device of the innermost `with`, or else the default one.

    It opens the default device if that is not open yet.
    """
    global _default
    enter_driver()
    if device := current_if_open():
        return device
    with _opening:
        if (device := current_if_open()) is None:
            device = _default = Device()
        return device


def synchronize() -> None:
    """Wait until all queued work on the current device is done."""
    if device := current_if_open():
        device.synchronize()


def common_device(name: str, found: Device | None, device: Device) -> Device:
    """Return `device`, or raise an error if an earlier Tensor was `found` on another one."""
    if found not in (None, device):
        raise ArgumentError(
            f"{name}: the Tensors are on two devices, {found} and {device}",
            fix="move one with vkops.tensor(t, device=...)",
        )
    return device

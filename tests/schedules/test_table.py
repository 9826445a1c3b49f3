"""Each schedule of the table is forced in turn, on both sides of its tile's edges."""

import itertools

import pytest

from tests.conftest import DRIVERS, RUNTIMES, launched, shared_device, specialised
from tests.processes import ROOT
from vkops.compiler.target import Choice, Tile
from vkops.device import target_of
from vkops.diagnostics import probes
from vkops.schedules import table
from vkops.schedules.schedule import Expansion

SCHEDULES = [(kind, schedule) for kind, row in table.ROWS.items() for schedule in row.all]
# An expansion has no launch of its own. The passes that it makes are forced in their turn.
SCHEDULES = [entry for entry in SCHEDULES if not isinstance(entry[1], Expansion)]


def name_of(entry):
    return f"{entry[0]}-{entry[1].name}"


def is_for_gpus(kind, schedule):
    return schedule in table.ROWS[kind].gpu or kind == "large_pool"


def device_for(kind, schedule, driver):
    """A small shared memory makes small blocks, of which a small tensor has several."""
    if is_for_gpus(kind, schedule):
        return shared_device(driver, RUNTIMES[0], kind="integrated", shared_bytes=8192)
    return shared_device(driver, RUNTIMES[0])


def run(device, kind, choice, trial):
    """The launch of the schedule that was forced, or None where that does not apply."""
    tensors = trial.tensors(device)
    choices = {"resize": Choice("resize_in_passes")} if kind.startswith("resize_") else {}
    with device, specialised(device, **choices | {kind: choice}):
        tasks = probes.tasks_of(trial.call, tensors)
        if choice.schedule not in (table.choose(t).name for t in tasks if t.stage.kind == kind):
            return None
        with launched(device) as launches:
            results = trial.call(*tensors)
    assert trial.mismatch(results) is None, (choice, trial.operands[0].shape, trial.layouts)
    return next(launch for launch in launches if launch.schedule == choice.schedule)


def edges(launch):
    """Planes that fall short of, fill and overrun a tile's rows, and a workgroup's columns.

    The last has rows that no block holds whole.
    """
    workgroup, rows, columns, shared, _ = launch.tile
    planes = [(max(6 * rows, 12) + n, min(workgroup * columns, 128) + n) for n in (-1, 0, 1)]
    return planes + [(9, 1501)] * bool(shared)


@pytest.mark.parametrize("entry", SCHEDULES, ids=name_of)
@pytest.mark.slow
def test_a_schedule_runs_when_forced_and_is_right_around_its_tiles_edges(entry, driver):
    (kind, schedule), ran = entry, 0
    device, turn = device_for(*entry, driver), DRIVERS.index(driver)
    for number, probe in enumerate(probes.PROBES[kind]):
        # Each type and layout costs a pipeline, so the drivers and the probes share them out.
        dtype = probe.dtypes[(turn + number) % len(probe.dtypes)]
        for shift in range(3):
            layout = probes.LAYOUTS[(turn + number + shift) % 3]
            make = lambda plane: probe.trial((2, 8, *plane), dtype, layout)  # noqa: B023, E731
            if first := run(device, kind, Choice(schedule.name), make((30, 44))):
                planes = edges(first)
                ran += sum(bool(run(device, kind, Choice(schedule.name), make(p))) for p in planes)
                break
    assert ran


def test_every_row_has_probes_and_every_schedule_a_name_of_its_own():
    assert probes.PROBES.keys() == table.ROWS.keys()
    names = {schedule.name: schedule for _, schedule in SCHEDULES}
    assert len(names) == len({schedule for _, schedule in SCHEDULES})


def test_the_manual_has_each_row_that_offers_a_choice():
    manual = (ROOT / "docs/architecture.md").read_text()
    for kind, row in table.ROWS.items():
        cells = (", ".join(f"`{s.name}`" for s in part) for part in (row.gpu, row.everywhere))
        assert len(row.all) == 1 or " | ".join((f"| `{kind}`", *cells)) in manual


TUNED = list({s: (kind, s) for kind, s in SCHEDULES if len(table.ROWS[kind].all) > 1}.values())


@pytest.mark.parametrize("entry", [*TUNED, *(x for x in SCHEDULES if x[0] == "copy")], ids=name_of)
def test_each_size_that_the_tuner_may_try(entry):
    """Each tile changes all the sizes at once, so that few pipelines cover every value."""
    (kind, schedule), sizes = entry, entry[1].sizes
    for turn in range(max(map(len, sizes.values()), default=0)):
        tile = Tile(**{part: values[turn % len(values)] for part, values in sizes.items()})
        limits = {"kind": "integrated"} if is_for_gpus(*entry) else {}
        device = shared_device(DRIVERS[-1], RUNTIMES[0], **limits)
        tile = target_of(device).fitted(tile)
        trials = (
            probe.trial((1, 8, 70, 44), probe.dtypes[-1], layout)
            for layout, probe in itertools.product(probes.LAYOUTS, probes.PROBES[kind])
        )
        launches = (run(device, kind, Choice(schedule.name, tile), trial) for trial in trials)
        assert next(filter(None, launches)).tile.workgroup == tile.workgroup

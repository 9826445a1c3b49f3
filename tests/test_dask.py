"""`vkops.dask` gives the bits of one call on the whole array."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, wait

import vkops
import vkops.dask
from tests import oracle
from tests.conftest import DRIVERS, shared_device
from tests.records import LABEL_RECORDS, RECORDS
from vkops.diagnostics.check.compare import mismatch


@pytest.mark.parametrize(
    "record", [r for r in RECORDS + LABEL_RECORDS if r.operator in dir(vkops.dask)], ids=str
)
def test_every_operator(record):
    case = record.case(planes=(2, 3))
    lazy = case.function(vkops.dask)(
        *(da.from_array(x, (1, 2, 4, 5, 3)[: x.ndim]) for x in case.operands)
    )
    with shared_device(DRIVERS[-1], "vulkan"):
        lazy = lazy if isinstance(lazy, tuple) else [lazy]
        assert {type(result) for result in lazy} == {da.Array}
        assert mismatch(da.compute(*lazy, scheduler="sync"), oracle.run(case), exact=True) is None


def test_indices_count_in_the_whole_plane_and_a_plain_call_gives_numpy(rng):
    x = rng.random((3, 30, 31), "float32")
    lazy = da.from_array(x, ((3,), (1, 0, 20, 9), (7, 7, 17)))
    found, wanted = (
        vkops.dask.max_pool2d(lazy, 3, 2, 1, 2, True, True),
        vkops.max_pool2d(x, 3, 2, 1, 2, True, True),
    )
    assert mismatch(da.compute(*found), wanted, exact=True) is None
    np.testing.assert_array_equal(vkops.avg_pool2d(lazy, 2), vkops.avg_pool2d(x, 2), strict=True)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(rng):
    stack, options = (
        rng.integers(0, 4096, (1, 1, 32, 96, 96), "uint16"),
        {"scale_factor": (3.3, 1, 1), "mode": "trilinear"},
    )
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        victim = min(client.run(os.getpid).values())
        lazy = client.persist(
            vkops.dask.interpolate(da.from_array(stack, (1, 1, 8, 16, 16)), **options)
        )
        _, unfinished = wait(lazy, return_when="FIRST_COMPLETED")
        os.kill(victim, signal.SIGKILL)
        assert unfinished
        found = lazy.compute()
        assert victim not in client.run(os.getpid).values()
    assert found.shape[2] == 105
    np.testing.assert_array_equal(found, vkops.interpolate(stack, **options), strict=True)


def test_a_mask_is_never_lost():
    masked = np.ma.masked_equal(np.array([[[1, -9999], [3, 4]]], "float32"), -9999)
    declared = da.ma.masked_equal(da.from_array(masked.data), -9999)
    hidden = da.from_array(masked.data).map_blocks(lambda _: masked, meta=masked.data)
    for call in (
        lambda x: vkops.avg_pool2d(x, 2),
        lambda x: vkops.dask.avg_pool2d(x, 2).compute(scheduler="sync"),
        vkops.tensor,
    ):
        for given in masked, declared, hidden:
            with pytest.raises(vkops.Error, match="MaskedArray, whose mask would be lost"):
                call(given)

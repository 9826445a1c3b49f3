"""A pass over every kernel and path, to be run under the validation layer."""

import sys

import numpy as np

import vkops
from tests import oracle
from tests.compiler.test_fusion import ONE_DISPATCH, sppf
from tests.conftest import layouts_of, open_device, own_queues, specialised
from tests.records import MODES, PADDINGS, RECORDS, SPECIALISED, WILD
from vkops.diagnostics.bench import timing
from vkops.diagnostics.check.cases import Case
from vkops.engine.heap import Heap
from vkops.engine.pool import MemoryPool
from vkops.runtime.vulkan import queues, recorder


def keep_allocations_apart():
    """The layer takes a dispatch to touch the whole of each buffer that it binds."""

    def take(heap, nbytes, alignment):
        for slab, ranges in heap._free.items():
            if ranges == [(0, slab.nbytes)] and nbytes <= slab.nbytes:
                ranges[:] = [(nbytes, slab.nbytes)] * (nbytes < slab.nbytes)
                return slab, 0
        return None

    Heap.take = take
    MemoryPool._slab_size = lambda pool, request: request.nbytes


def main(driver, runtime):
    rng = np.random.default_rng(0)
    if runtime == "vulkan":
        keep_allocations_apart()
    for limits in ({}, {"unified_memory": False, "binding_bytes": 1 << 16, "workgroups": 4}):
        if limits:  # Nor can it tell that the parts of a split job write different bytes.
            recorder.levels = lambda commands: [[command] for command in commands]
        with open_device(driver, runtime, **limits) as device:
            layouts = [None, *layouts_of(device)]
            for turn, record in enumerate([r for r in RECORDS if r.rank == 2][bool(limits) :: 2]):
                case = record.case(record.types[turn % len(record.types)])
                oracle.check(case, oracle.run(case, layouts[-1]))
                backward = record.case().backward(rng)
                oracle.check(backward, oracle.run(backward, layouts[turn % len(layouts)]))
            with specialised(device):
                for turn, record in enumerate(SPECIALISED[::2]):
                    case = record.case()
                    oracle.check(case, oracle.run(case, layouts[-1 - turn % 3], vkops.compile))
            t = vkops.tensor(rng.random((1, 6, 12, 16), "float32"), layout=layouts[-1])
            for name in ("labels", "peaks"):
                vkops.compile(ONE_DISPATCH[name])(t, t).numpy()
            vkops.compile(sppf)(vkops.pixel_unshuffle(t, 2)).numpy()
            wild = np.stack(np.meshgrid(WILD, WILD), -1)[None]
            for mode, padding in zip(MODES, PADDINGS, strict=True):
                vkops.grad.grid_sample(
                    vkops.grid_sample(t, wild, mode, padding), t, wild, mode, padding
                )
            boxes = np.insert(np.tile(wild.reshape(-1, 2), 2), 0, 0, 1)
            vkops.grad.roi_align(vkops.roi_align(t, boxes, 2), t, boxes, 2).numpy()
            photos = [np.zeros(shape, "uint8") for shape in ((90, 9, 3), (20, 31))]
            vkops.vision.preprocess(photos, 7)
            vkops.vision.preprocess(list(map(vkops.tensor, photos)), 8, like="opencv").numpy()
            vkops.vision.warp(photos, [[1, 0, 1e9], [0, 1, 0], [0.3, 0, 1]], 8, filter="bicubic")
            large = rng.standard_normal((1, 1, 130 if limits else 600, 600), "float32")
            case = Case(
                "interpolate",
                (large,),
                {"scale_factor": 0.99, "mode": "bicubic", "antialias": True},
            )
            oracle.check(case, oracle.run(case))
            t = vkops.tensor(large[..., :40, :40], layout=layouts[-1])
            outs = [vkops.max_pool2d(t, 2) for _ in range(3)]
            for _ in range(3):
                vkops.compile(lambda x: vkops.avg_pool2d(vkops.avg_pool2d(x, 2), 2))(t)
                vkops.avg_pool2d(t, 4, out=outs[0])
            if runtime == "vulkan":  # Kompute never resets its query pools.
                timing.device_time(device, lambda t=t: vkops.max_pool2d(t, 2), 2)
            device.empty_cache()
        device.close()
    if runtime == "vulkan":
        transfer_queues(driver, rng)


def transfer_queues(driver, rng):
    queues.choose = own_queues
    x = rng.random((4, 4, 300, 300), "float32")
    with open_device(driver, "vulkan", kind="discrete") as device:
        pinned, out = vkops.pinned(x.shape, x.dtype), vkops.pinned((4, 4, 150, 150), x.dtype)
        pinned[...] = x
        for given, target in [(x, None), (pinned, out), (vkops.tensor(x), out)] * 2:
            found = vkops.max_pool2d(given, 2, out=target)
            np.testing.assert_array_equal(found, vkops.reference.max_pool2d(x, 2))
    device.close()
    np.testing.assert_array_equal(pinned, x)
    with open_device(driver, "vulkan", storage_buffers=4) as device:
        np.testing.assert_array_equal(vkops.tensor(x[0]) + vkops.tensor(x[1]), x[0] + x[1])
    device.close()


if __name__ == "__main__":
    main(*sys.argv[1:])

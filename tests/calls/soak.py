"""Makes calls of ever-new shapes, and prints what is held halfway and at the end."""

import gc
import itertools
import json
import mmap
import sys
from pathlib import Path

import numpy as np

import vkops


def held(device):
    device.synchronize()
    gc.collect()
    return {
        "device": sum(device.memory()[:2]),
        "objects": device.counters()["objects"],
        "python_blocks": sys.getallocatedblocks(),
        "resident": int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE,
    }


def main(count):
    device, data, samples = vkops.current_device(), np.ones(1 << 16, "float32"), []
    compiled = vkops.compile(vkops.upsample_nearest1d)
    layouts = ["planar", "packed", "texture" if device.runtime == "vulkan" else "channels_last"]
    shapes = np.random.default_rng(0).permutation(np.mgrid[1:11, 1:101, 1:101].reshape(3, -1).T)
    for turn, (channels, length, size) in enumerate(itertools.islice(shapes, count), 1):
        x = data[: channels * length].reshape(1, channels, length)
        x = vkops.tensor(x, layout=layouts[turn % 3]) if turn % 4 == 0 else x
        result = (compiled if turn % 5 == 0 else vkops.upsample_nearest1d)(x, int(size))
        assert np.asarray(result).all()
        if turn % 4 == 0:  # While the first result lives, a second one needs another recording.
            assert np.asarray(vkops.upsample_nearest1d(x, int(size))).all()
        if turn in (count // 2, count):
            samples.append(held(device))
    print(json.dumps(samples))


if __name__ == "__main__":
    main(int(sys.argv[1]))

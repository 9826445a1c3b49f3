"""`vision.resize` gives the named library's bytes."""

import os
import pickle

import numpy as np
import pytest

import vkops
from tests.processes import ROOT, script
from tests.vision import libraries
from vkops import vision
from vkops.vision.weights import RULES

PAIRS = [(like, name) for like in libraries.RESIZERS for name in RULES[like]]


def check(found, wanted, like, name):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    allowed = like == "opencv" and name in ("area", "bicubic")
    assert np.abs(found.astype(int) - wanted).max() <= allowed


@pytest.mark.parametrize(("like", "name"), PAIRS)
@pytest.mark.slow
def test_the_shaders(device, like, name):
    for image, size in libraries.cases(30 if device.runtime == "vulkan" else 3):
        wanted = libraries.RESIZERS[like](image, size, name)
        check(vision.resize(image, size, filter=name, like=like), wanted, like, name)


@pytest.mark.parametrize(("like", "name"), PAIRS)
def test_the_reference_on_many_more_sizes(like, name):
    for image, size in libraries.cases(200):
        wanted = libraries.RESIZERS[like](image, size, name)
        check(
            vkops.reference.vision.resize(image, size, filter=name, like=like), wanted, like, name
        )


@pytest.mark.slow
def test_pillow_12(driver_device, tmp_path):
    code = f"""
        import pickle, PIL
        from tests.vision import libraries
        assert PIL.__version__.startswith("12.1")
        names = {list(RULES["pillow12"])}
        found = [libraries.pillow(*case, n) for n in names for case in libraries.cases(30)]
        pickle.dump(found, open({str(tmp_path / "found")!r}, "wb"))
    """
    script(code, PYTHONPATH=os.pathsep.join([str(ROOT), str(ROOT / ".deps/pillow12")]))
    wanted = iter(pickle.loads((tmp_path / "found").read_bytes()))
    for name in RULES["pillow12"]:
        for image, size in libraries.cases(30):
            check(vision.resize(image, size, filter=name, like="pillow12"), next(wanted), "", name)

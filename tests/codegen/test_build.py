"""The shader build, and the specialising of its modules."""

import shutil
import subprocess
from functools import partial

import pytest

import vkops
from codegen import build, glslang
from tests import oracle
from tests.conftest import specialised
from tests.digests import kept
from tests.records import SPECIALISED
from vkops.compiler.descs import Region, TensorDesc
from vkops.dtypes import FLOAT32
from vkops.runtime import manifest
from vkops.runtime.spirv import Dialect, specialise
from vkops.runtime.vulkan import adapters
from vkops.schedules.launch import Config, launch

KERNELS = build.declarations(build.environment())


def test_an_edit_to_a_shader_makes_the_modules_stale(tmp_path, monkeypatch):
    """The edit breaks the shader, so that a build that notices it stops at once."""
    output = shutil.copytree(build.OUTPUT, tmp_path / "kernels")
    shaders = shutil.copytree(build.SHADERS, tmp_path / "shaders")
    monkeypatch.setattr(build, "SHADERS", shaders)
    monkeypatch.setattr(build, "environment", partial(build.environment, shaders))
    assert build.build(output) == 0
    before = {path.name: path.read_bytes() for path in output.iterdir()}
    with (shaders / "lib/kernel.glsl").open("a") as template:
        template.write("undeclared;\n")
    with pytest.raises(glslang.ShaderError, match="undeclared"):
        build.build(output)
    assert {path.name: path.read_bytes() for path in output.iterdir()} == before


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_every_module_is_still_valid_once_specialised(kernel, tmp_path):
    def fault(module):
        (tmp_path / "m.spv").write_bytes(specialise(module, Dialect(True)))
        try:
            return glslang.validate(tmp_path / "m.spv")
        except glslang.ShaderError as error:
            return str(error)

    modules = [
        manifest.Kernel(
            kernel.name, manifest.Variant(*v), (4, 31 * (n % 2), *[4] * len(kernel.constants))
        )
        for n, v in enumerate(kernel.variants())
    ]
    assert set(kept("valid", modules, partial(map, fault))) == {None}


@pytest.mark.parametrize("record", SPECIALISED, ids=str)
def test_swiftshaders_optimiser_unrolls_every_window(record, tmp_path):
    """One loop left rolled keeps a tile in memory, at several times the cost."""
    device = vkops.current_device()
    with specialised(device), device._engine.captured() as commands:
        oracle.run(record.case())
    (tmp_path / "m.spv").write_bytes(
        specialise(commands[-1].kernel, adapters.adapter(device.info).dialect)
    )
    subprocess.run(
        [glslang.find("spirv-opt"), "-O", "m.spv", "-o", "m.spv"], cwd=tmp_path, check=True
    )
    listing = subprocess.check_output([glslang.find("spirv-dis"), "m.spv"], cwd=tmp_path, text=True)
    assert "OpLoopMerge" in listing
    assert "Unroll" not in listing


def test_a_compile_error_shows_the_template_and_the_rendered_line(tmp_path):
    shaders = shutil.copytree(build.SHADERS, tmp_path / "shaders")
    with (shaders / "copy.comp").open("a") as template:
        template.write("int lanes = {{ variant.lanes }} + undeclared;\n")
    (kernel,) = (kernel for kernel in KERNELS if kernel.name == "copy")
    with pytest.raises(
        glslang.ShaderError, match=r"(?s)shaders/copy\.comp.*\d+ \| int lanes = 4 \+ undeclared"
    ):
        build.compile_variant(build.environment(shaders), kernel, next(kernel.variants()), tmp_path)


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"COLUMS": 1}, "COLUMNS, COLUMS"), ({}, "COLUMNS"), ({"COLUMNS": 1, "ROWS": 1}, "ROWS")],
)
def test_a_misspelt_or_missing_constant_is_an_error(settings, named):
    desc = TensorDesc((1, 4), FLOAT32, "planar", False)
    regions, usual = [Region(desc, desc.whole)] * 2, {"WORKGROUP": 64, "quads": 1, "offset": 0}
    with pytest.raises(KeyError, match=f"disagree on {named}'"):
        launch(Config("copy", 4, {"src": 0, "dst": 1}, usual | settings, 1, 1), regions, "copy")

"""The examples, and the code in the README and the manual. Each checks its own results."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image

from tests.conftest import PAIRS
from tests.processes import ROOT, script, succeed
from vkops import cli

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("sppf", "(1, 1024, 15, 9)"),
        ("peaks", "[66, 89]"),
        ("decode", "Instance masks: torch.bool of (10, 360, 640)"),
        ("dask_stack", "(1, 1, 105, 250, 330)"),
        ("classify", "grace_hopper.jpg: ImageNet class 834 with vkops, and 834"),
        ("nnunet", "100.00% of the labels are PyTorch's"),
        ("resnet", "Gradients differ"),
    ],
)
def test_example(name, says):
    assert says in succeed(f"examples/{name}.py").stdout


def test_segmentation(tmp_path):
    done = succeed("examples/segmentation.py", "-o", tmp_path / "mask.png")
    assert "uint8(argmax(filter(v0)))" in done.stdout
    assert Image.open(tmp_path / "mask.png").size == (768, 300)


def test_warp(tmp_path):
    succeed("examples/warp.py", "-o", tmp_path / "warp.png")
    drawn, shown = (np.asarray(Image.open(f / "warp.png"), int) for f in (tmp_path, ROOT / "docs"))
    assert np.abs(drawn - shown)[26:].mean() < 0.5  # Below the captions, whose font may differ.


@pytest.mark.parametrize(("driver", "runtime"), PAIRS)
def test_demo(driver, runtime, tmp_path):
    done = succeed(
        "examples/demo.py", "-o", tmp_path / "demo.png", VKOPS_DEVICE=driver, VKOPS_RUNTIME=runtime
    )
    assert driver in done.stdout.lower()
    assert runtime in done.stdout
    assert Image.open(tmp_path / "demo.png").size == (1072, 326)
    assert "equal to Pillow's (resize_across, resize_down)" in done.stdout
    on_gpu = done.stdout.partition("with a discrete GPU's kernels")[2]
    assert "equal to Pillow's (resize)" in on_gpu
    assert on_gpu.count("equal to the reference (staged_") == 4


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_in_the_manual(page, tmp_path):
    """A line that ends in `# -> value` prints that value."""
    code = "\n".join(blocks(page, "python"))
    assert script(code, cwd=tmp_path).stdout.splitlines() == re.findall(r"# -> (.*)", code)


def test_run_commands_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (300, 260)).save("photos/a.jpg")
    Image.new("P", (30, 26)).save("mask.png")
    np.save("scan.npy", np.ones((4, 4, 4), "float32"))
    text = "".join(block for page in PAGES for block in blocks(page, "sh")) + cli.run.__doc__
    commands = re.findall(r"^ *vkops (run .* -o \S+)", text, re.MULTILINE)
    assert len(commands) > 3
    for command in commands:
        assert cli.main([*shlex.split(command), "--overwrite"]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []

"""The sdist's wheel and a git URL each install, and run from another folder."""

import json
import os
import shutil
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import pytest

from codegen.build import CACHE
from tests.processes import ROOT

pytestmark = pytest.mark.slow

JOB = """
import numpy as np, vkops
x = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)
y = vkops.upsample_nearest2d(vkops.max_pool2d(vkops.avg_pool2d(x, 2), 2), 3)
assert y.tolist() == [[[[12.5] * 3] * 3]] and "site-packages" in vkops.__file__
"""


def execute(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def interpreters():
    """This one, and the other supported ones that pyenv has."""
    versions = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    found = {
        path.parts[-3].split(".")[1]: path
        for path in sorted(versions.glob("3.1[0-3].*/bin/python"))
    }
    return list((found | {str(sys.version_info.minor): sys.executable}).values())


def install_and_run(python, requirement, folder):
    execute(python, "-m", "venv", "--without-pip", folder, cwd=ROOT)
    pip = sys.executable, "-m", "pip", "--python", folder / "bin/python"
    execute(*pip, "install", "--no-compile", requirement, cwd=folder)
    execute(folder / "bin/python", "-c", JOB, cwd=folder)


@pytest.fixture
def source(tmp_path):
    """The tracked files, as they are now."""
    for name in execute(
        "git", "ls-files", "-co", "--exclude-standard", cwd=ROOT
    ).stdout.splitlines():
        if (ROOT / name).exists():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def add_kernels(source):
    """The sdist's test has them compiled."""
    shutil.copytree(ROOT / "vkops/kernels", source / "vkops/kernels")


def test_the_wheel_from_the_sdist_on_each_python(source, tmp_path, monkeypatch):
    monkeypatch.setenv("VKOPS_MODULE_CACHE", str(CACHE))
    with (source / "shaders/fill.comp").open("a") as shader:
        shader.write(f"// {uuid.uuid4()}\n")  # So that the build has to compile this one.
    # This builds one from the other. The git URL's test has the build install what it needs.
    built = execute(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    assert "warning" not in (built.stdout + built.stderr).lower()
    (wheel,) = source.glob("dist/*-py3-none-any.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert wheel.stat().st_size < 10e6  # The wheel is promised to stay under 10 MB.
    assert "vkops/py.typed" in names
    assert all(name.startswith("vkops") for name in names)
    for number, python in enumerate(interpreters()):
        install_and_run(python, wheel, folder := tmp_path / f"env{number}")
        assert "In use" in execute(folder / "bin/vkops", "info", cwd=folder).stdout
    bench = "bench", "--only", "yolo-sppf", "--repeats", "1"
    assert "GB/s" in execute(tmp_path / "env0/bin/vkops", *bench, cwd=tmp_path).stdout


def test_a_git_url(source, tmp_path):
    git = "git -c user.name=test -c user.email=test@example.com -c core.hooksPath="
    add_kernels(source)
    for arguments in (["init"], ["add", "--force", "."], ["commit", "-m", "test"]):
        execute(*git.split(), *arguments, cwd=source)
    install_and_run(interpreters()[-1], f"git+{source.as_uri()}", tmp_path / "env")


def test_the_kit_makes_a_report_on_a_bare_python_with_no_network(source, tmp_path):
    version = "{}.{}".format(*sys.version_info)
    settings = f"BASE_PYTHON={sys.executable}", f"PYTHON_VERSION={version}"
    add_kernels(source)
    execute("make", "kit", *settings, f"VKOPS_DEPS={ROOT / '.deps'}", cwd=source)
    kit = Path(shutil.move(source / "dist/kit", tmp_path / "another folder"))
    assert sum(path.stat().st_size for path in kit.rglob("*")) <= 50 << 20
    execute(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare", cwd=tmp_path)
    # No loader is on the library path, and with no pip there is nothing that could fetch.
    bare = {
        "PATH": str(tmp_path / "bare/bin"),
        "HOME": str(tmp_path),
        "VK_ICD_FILENAMES": os.environ["VK_ICD_FILENAMES"].split(os.pathsep)[0],
    }
    done = subprocess.run(
        [kit / "run", "--quick", tmp_path / "out"], cwd=source, env=bare, capture_output=True
    )
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert done.returncode == 0, {name: part["status"] for name, part in report["parts"].items()}
    tables = {name: part["tables"] for name, part in report["parts"].items()}
    calls = {row["call"]: row for row in tables["first calls"]["calls"]}
    for operator in ("avg_pool2d", "max_pool2d", "upsample_nearest2d"):
        row = calls[f"{operator}, discrete path"]
        assert (row["result"], row["device ms"] > 0) == ("right", True)
    assert all(row["forward"] and row["backward"] for row in tables["check"]["operators"])
    assert "host_visible" in tables["device"]["memory types"][0]["properties"]
    assert tables["transfers"]["rates"][0]["download GB/s"] > 0
    assert "copy" in tables["tuning"]["data file"][0]["contents"]["tiles"]
    assert tables["benchmark"]["workloads"][1]["of a copy"] > 0
    assert str(tmp_path) not in (tmp_path / "out/report.md").read_text()

#!/usr/bin/env python3
"""run [--quick] FOLDER: makes vkops' report with no network, no root and no pip.

What the machine lacks is unpacked into a temporary folder. What it has, such as PyTorch and the
NumPy that PyTorch was installed with, is used as it is.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

KIT = Path(__file__).resolve().parent
NVIDIA = "/usr/local/nvidia/share"  # Where some container hosts put the driver's manifests.
USABLE = {
    "numpy": "import numpy; assert numpy.lib.NumpyVersion(numpy.__version__) >= '1.24.0'",
    "cffi": "import cffi, _cffi_backend",
}


def succeeds(code: str) -> bool:
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def unpack_wheels(folder: Path) -> None:
    wanted = (KIT / "python-version").read_text().strip()
    running = "{}.{}".format(*sys.version_info)
    present = {name for name, test in USABLE.items() if succeeds(test)}
    if running != wanted and (present != set(USABLE) or sys.version_info[:2] < (3, 10)):
        sys.exit(
            f"This kit is for Python {wanted}, and this is Python {running}; start it with"
            f" `python{wanted} run`, or make another with `make kit PYTHON_VERSION={running}`"
        )
    for wheel in KIT.glob("wheels/*.whl"):
        if wheel.name.partition("-")[0] not in present:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)


def copy_libraries(folder: Path) -> None:
    for library in KIT.glob("lib/*"):
        if not succeeds(f"import ctypes; ctypes.CDLL({library.name!r})"):
            shutil.copy(library, folder)


def extend(name: str, *folders: object, default: str = "") -> None:
    paths = [*map(str, folders), os.environ.get(name) or default]
    os.environ[name] = os.pathsep.join(filter(None, paths))


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        unpack_wheels(Path(scratch))
        copy_libraries(Path(scratch))
        extend("PYTHONPATH", scratch)
        extend("LD_LIBRARY_PATH", scratch)
        if os.path.isdir(NVIDIA):
            extend("XDG_DATA_DIRS", NVIDIA, default="/usr/local/share:/usr/share")
            usual = "/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d"
            extend("__EGL_VENDOR_LIBRARY_DIRS", f"{NVIDIA}/glvnd/egl_vendor.d", default=usual)
        # As a script, or a checkout in the current folder would be imported in its place.
        start = Path(scratch, "start.py")
        start.write_text("import sys, vkops.cli; sys.exit(vkops.cli.main())")
        return subprocess.run([sys.executable, start, "report", *sys.argv[1:]]).returncode


if __name__ == "__main__":
    sys.exit(main())

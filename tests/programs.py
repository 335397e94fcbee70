"""The programs, drivers and packages that some tests need, and what happens where one is missing.

Its tests are skipped, and the summary says what to install. Under `CI=true` they fail.
"""

import collections
import functools
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest

from upsweep._backends import registry

ROOT = Path(__file__).parent.parent
DEBIAN = {
    "gcc": "gcc libc6-dev",
    "g++": "g++",
    "Python.h": "python3-dev",
    "git": "git",
    "chromium": "chromium",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    "qemu-aarch64": "qemu-user",
}
PACKAGES = "torch", "jax"  # which a new Python may have no build of
REMEDIES = {
    **{name: f"pip install {name}" for name in PACKAGES},
    **{name: f"apt install {packages}" for name, packages in DEBIAN.items()},
    "node": "install Node.js 20 or later, and then run npm ci",
    "rustc": "install Rust 1.82 or later: on Debian 12, apt install rustc-web",
    "nvcc": "pip install nvidia-cuda-nvcc nvidia-cuda-cccl",
}
OLDEST = {"node": (20, 0), "rustc": (1, 82)}
BACKENDS = "cuda", "webgpu", "webgl", "wasm"
_LACKS = "missing "


def find(program):
    """NVIDIA's wheels keep their programs off the path."""
    if program in PACKAGES:
        return find_spec(program)
    if program == "Python.h":
        return Path(sysconfig.get_path("include"), program).exists()
    wheels = [str(Path(folder, "nvidia/cu13/bin")) for folder in site.getsitepackages()]
    return shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *wheels]))


def _is_recent(program):
    if program not in OLDEST:
        return True
    printed = subprocess.run([find(program), "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", printed)[:2])) >= OLDEST[program]


@functools.cache
def remedy(name):
    """What would install the program or start the back end, or None if it is there."""
    if name in BACKENDS:
        return registry.status(name).reason or None
    has_modules = name != "node" or (ROOT / "node_modules/playwright-core").exists()
    return None if find(name) and has_modules and _is_recent(name) else REMEDIES[name]


def require(*names):
    """The reason for a skip has everything that is missing, so that one round installs it."""
    if sys.platform != "linux" and DEBIAN.keys() & names:
        pytest.skip("the tests run compilers and the CUDA simulator only on Linux")
    lines = [f"{_LACKS}{name}: {remedy(name)}" for name in names if remedy(name)]
    if lines and os.environ.get("CI") == "true":
        pytest.fail("\n".join(lines), pytrace=False)
    if lines:
        pytest.skip("\n".join(lines))


def summarize(reporter):
    reasons = (x.longrepr[2].removeprefix("Skipped: ") for x in reporter.stats.get("skipped", ()))
    lines = (line for reason in reasons for line in reason.splitlines())
    if counts := collections.Counter(line for line in lines if line.startswith(_LACKS)):
        reporter.section("what to install for the skipped tests")
        for line, count in counts.most_common():
            reporter.line(f"{count:4} {'test is' if count == 1 else 'tests are'} {line}")

"""Fixtures for the GPU back end: the emulation, and a real card where there is one."""

import shutil
import sys

import pytest
from emulated_gpu import EmulatedCupy

from svmtune.backends.cuda import device


@pytest.fixture
def emulated(monkeypatch):
    if not shutil.which("g++"):
        pytest.skip("Emulating a GPU needs g++.")
    cupy = EmulatedCupy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(device, "MAX_THREADS", 8)
    return cupy


@pytest.fixture
def real():
    try:
        device.require_gpu()
    except ValueError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["emulated", "real"])
def gpu(request):
    request.getfixturevalue(request.param)

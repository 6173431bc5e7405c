"""firmware/probe/probe.c, compiled for the host and called from Python."""

import ctypes as c
import shutil
import subprocess
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from inspector.core.files import get_resource_path

SOURCE = get_resource_path("firmware") / "probe" / "probe.c"
TYPES = [np.int8, np.uint8, np.int16, np.int32, np.float32]
NO_CODE = -(2**31)
CAPTURE, RERUN, WAIT = range(3)

_WriteCallback = c.CFUNCTYPE(None, c.c_void_p, c.c_size_t)
_copy_counter = count()


class _ProbeTensorStruct(c.Structure):
    _fields_ = (
        *[("key", c.c_char_p), ("data", c.c_void_p), ("type", c.c_int), ("rank", c.c_uint32)],
        *[("shape", c.c_uint32 * 6), ("scale", c.c_float), ("zero_point", c.c_int32)],
    )


class _ProbeBoxStruct(c.Structure):
    _fields_ = (
        *[(name, c.c_float) for name in "xywh"],
        *[("class_index", c.c_int32), ("score", c.c_float), ("code", c.c_int32)],
    )


@cache
def _build_library():
    directory = tempfile.TemporaryDirectory()
    library = Path(directory.name, "probe.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", SOURCE, "-o", library], check=True)
    return directory, library


class HostProbe:
    """A newly initialized probe library. `probe.frame_end()` calls probe_frame_end(), and so on."""

    def __init__(self, firmware_id=b"build-7", write=None):
        library = _build_library()[1]
        # Loading a copy of the library gives each instance its own static variables.
        self._c = c.CDLL(shutil.copy(library, library.with_stem(f"probe{next(_copy_counter)}")))
        self._c.probe_key.restype = c.c_char_p
        self.lines = []
        self._id = firmware_id
        self._write = _WriteCallback(
            lambda text, n: (write or self.lines.append)(c.string_at(text, n))
        )
        self.reset()

    def __getattr__(self, name):
        return getattr(self._c, f"probe_{name}")

    def reset(self):
        self.init(self._write, self._id)

    @property
    def log(self):
        return b"".join(self.lines)

    def box(self, xywh, class_index=0, score=-1.0, code=NO_CODE):
        self._c.probe_box(c.byref(_ProbeBoxStruct(*xywh, class_index, score, code)))

    def time(self, name, unit, amount):
        self._c.probe_time(name, unit, c.c_uint64(amount))

    def listen(self, buffer, default_parts):
        self._c.probe_listen(c.c_void_p(buffer.ctypes.data), buffer.nbytes, int(default_parts))

    def feed(self, data):
        for byte in data:
            self.receive(byte)
        return self.next()

    def send_frame(self, **tensors):
        self.frame_begin(0)
        for key, values in tensors.items():
            self.tensor(make_probe_tensor(key, values))
        self.frame_end()


def make_probe_tensor(key, values, scale=0.5, zero_point=-3):
    """Return a probe_tensor_t * for `values`, which the caller must keep alive."""
    kind, shape = TYPES.index(values.dtype.type), (c.c_uint32 * 6)(*values.shape)
    tensor = _ProbeTensorStruct(
        key.encode(), values.ctypes.data, kind, values.ndim, shape, scale, zero_point
    )
    return c.pointer(tensor)


def generate_codes(shape, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, shape, np.int8)

"""One rank's NCCL and CUDA, through ctypes. It runs on Python 3.9 and later."""

import ctypes
import os

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
FLOAT32, SUM = 7, 0

cuda, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
comm, data, stream, event = (ctypes.c_void_p() for _ in range(4))


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_byte * 128),)


def connect():
    """Returns the arguments of an all-reduce."""
    unique_id = UniqueId()
    nccl.ncclGetUniqueId(ctypes.byref(unique_id))
    assert nccl.ncclCommInitRank(ctypes.byref(comm), SIZE, unique_id, RANK) == 0
    cuda.cuMemAlloc_v2(ctypes.byref(data), ctypes.c_size_t(1 << 16))
    cuda.cuStreamCreate(ctypes.byref(stream), 1)
    cuda.cuEventCreate(ctypes.byref(event), 2)
    return arguments(8)


def arguments(count):
    return data, data, ctypes.c_size_t(count), FLOAT32, SUM, comm, stream

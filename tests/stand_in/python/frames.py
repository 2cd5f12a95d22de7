"""Makes NCCL calls from awkward places, and writes down what `traceback` says of each.

Rank 1 then parks a thread in each such place, while rank 0 waits for it. It runs on Python 3.9 and later.
"""

import asyncio
import ctypes
import gc
import json
import os
import sys
import threading
import time
import traceback

import gpu

ARGUMENTS = gpu.connect()
calls = []


def frames_of(summary):
    return [[frame.name, frame.filename, frame.lineno] for frame in reversed(summary)]


def reduce():
    calls.append((gpu.nccl.ncclAllReduce(*ARGUMENTS), frames_of(traceback.extract_stack()))[1])


def in_function(action):
    # A call over several lines, after a gap that the line tables need more than one entry for.
    source = (
        "def spread(action):\n"
        + "\n" * 300
        + "    pad = ["
        + "action, " * 200
        + "]\n    return (\n action(\n))"
    )
    scope = {}
    exec(compile(source, "/made/sprëad 日本 🙂.py", "exec"), scope)
    scope["spread"](action)


def in_generator(action):
    def inner():
        yield 1
        yield action()

    def outer():
        yield from inner()

    list(value for value in outer())  # noqa: C400


def in_coroutine(action):
    async def inner():
        await asyncio.sleep(0)
        action()

    async def outer():
        await asyncio.gather(inner())

    asyncio.run(outer())


def in_callback(action):
    def compare(_one, _other):
        action()
        return 0

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), callback)


class Größe:
    def __init__(self, action):
        action()


def in_constructor(action):
    # From 3.13, a warm call of a class runs through a frame that `traceback` hides.
    for one in [int] * 100 + [action]:
        Größe(one)


def in_handler(action):
    try:
        json.loads("{")
    except ValueError:
        action()


def in_recursion(action, depth=200):
    return action() if depth == 0 else in_recursion(action, depth - 1)


PLACES = [in_function, in_generator, in_coroutine, in_callback, in_constructor, in_handler, in_recursion]


def in_code_that_is_freed():
    """Each code object is likely to get the address of the one before."""
    for number in range(60):
        before, inside = "\n" * (number % 3), "\n" * (number % 5)
        scope = {"reduce": reduce}
        exec(
            compile(
                f"{before}def f{number % 2}():{inside}\n reduce()\nf{number % 2}()",
                f"<{number // 4:03}>",
                "exec",
            ),
            scope,
        )
        scope.clear()
        gc.collect(0)


def park():
    threads = [threading.Thread(target=place, args=[threading.Event().wait], daemon=True) for place in PLACES]
    for thread in threads:
        thread.start()

    def read():
        return [frames_of(traceback.extract_stack(sys._current_frames()[one.ident])) for one in threads]

    while any(stack[0][0] != "wait" or stack[1][0] != "wait" for stack in read()):
        time.sleep(0.05)
    time.sleep(0.2)
    return read()


for _ in range(3):  # the first time a stack is read, and later it is recognised
    for place in PLACES:
        place(reduce)
        helper = threading.Thread(target=place, args=[reduce])
        helper.start()
        helper.join()
in_code_that_is_freed()
gpu.cuda.cuCtxSynchronize()
if gpu.RANK == 1:
    with open("expected.json", "w") as file:
        json.dump({"calls": calls, "parked": park(), "pid": os.getpid()}, file)
    time.sleep(3600)
while not os.path.exists("expected.json") or os.path.getsize("expected.json") == 0:
    time.sleep(0.05)
reduce()
gpu.cuda.cuCtxSynchronize()

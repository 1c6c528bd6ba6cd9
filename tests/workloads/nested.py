"""Works with JSON under 250 Python frames. Every fourth call passes through C, so that the native
stack is over 250 frames deep as well."""

import json
import time


def work():
    end = time.process_time() + 3
    while time.process_time() < end:
        json.loads(json.dumps({str(i): [i, i * 1.5] for i in range(2000)}))


def descend(depth):
    if depth == 0:
        return work()
    return descend(depth - 1) if depth % 4 else list(map(descend, [depth - 1]))


descend(250)

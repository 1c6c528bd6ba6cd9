"""Two threads take two locks in opposite orders, and the program ends a second later. With the
argument `idle`, they only wait on a queue."""

import os
import queue
import sys
import threading
import time

locks, both_hold = [threading.Lock(), threading.Lock()], threading.Barrier(2)


def take_both(own):
    with locks[own]:
        both_hold.wait()
        locks[1 - own].acquire()


for index in 0, 1:
    threading.Thread(target=queue.Queue().get if "idle" in sys.argv else take_both, args=[index]).start()
time.sleep(1.2)
os._exit(0)

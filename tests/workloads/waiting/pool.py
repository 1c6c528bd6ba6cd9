"""Two kinds of pool, which get a little work and then wait for more."""

import concurrent.futures
import queue
import threading
import time

jobs = queue.Queue()
for _ in range(3):
    threading.Thread(target=lambda: [job() for job in iter(jobs.get, None)], daemon=True).start()
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    list(pool.map(time.sleep, [0.01] * 3))
    for _ in range(6):
        jobs.put(int)
        pool.submit(int)
        time.sleep(0.2)

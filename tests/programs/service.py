"""A loop of requests for `leakproof watch`. Each leaves a cycle of garbage. Usage: service.py [fixed] [fork]"""

import gc
import itertools
import os
import sys
import time

SEEN = {}


class Request:
    def __init__(self, number):
        self.text = f"request {number}" * 4
        self.itself = self


def handle(number):
    request = Request(number)
    key = number % 50 if "fixed" in sys.argv else number
    SEEN[key] = request.text.upper()  # handle


# As in a large program, where the oldest objects are seldom collected.
gc.set_threshold(1_000_000)
if "fork" in sys.argv and os.fork() != 0:
    os.wait()
for number in itertools.count():
    handle(number)
    time.sleep(0.002)

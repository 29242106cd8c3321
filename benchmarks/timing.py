"""How every benchmark times and prints."""

import subprocess
import sys
import time

# A child's peak memory starts at its parent's size, so a small process stands between.
RELAY = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.check_call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(time.perf_counter() - started, peak)
"""


def seconds(work, repeats=1):
    """The best of a few timings."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def in_a_process(*words, **options):
    """A command's seconds, its peak memory in MB, and the words that it prints."""
    *printed, took, peak = subprocess.check_output([sys.executable, "-c", RELAY, *words], text=True, **options).split()
    return float(took), float(peak), printed


def report(what, ours, theirs):
    print(f"  {what:44} {ours:8.3f} s  {theirs / ours:6.1f}x", flush=True)

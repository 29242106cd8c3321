"""How every benchmark times and prints."""

import time


def seconds(work, repeats=1):
    """The best of a few timings."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def report(what, ours, theirs):
    print(f"  {what:44} {ours:8.3f} s  {theirs / ours:6.1f}x", flush=True)

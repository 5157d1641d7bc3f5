"""Benchmarks, run by scripts/bench and never by the tests. Each sets things side by side in one run."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

Figures = dict[str, float]


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return measure


def medians(rounds: int, **measures: Callable[[], float]) -> Figures:
    """The rounds are interleaved, so that a busy moment of the machine hits all alike."""
    results = [{name: measure() for name, measure in measures.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in measures}

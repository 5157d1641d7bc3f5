"""Benchmarks, run by scripts/bench and never by the tests. Each sets things side by side in one run."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rig import BINARY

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


def beside_earlier(rounds: int, name: str, measure: Callable[[str | Path], float]) -> Figures:
    """Measures this build, and the one that EARLIER_BINARY names if that is set."""
    binaries = {name: BINARY, f"earlier_{name}": os.environ.get("EARLIER_BINARY")}
    figures = medians(rounds, **{key: partial(measure, binary) for key, binary in binaries.items() if binary})
    return figures | ({f"{name}_times_earlier": figures[name] / figures[f"earlier_{name}"]} if len(figures) > 1 else {})

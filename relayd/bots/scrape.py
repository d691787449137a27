"""Reads a relay's /metrics."""

import http.client
import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from relayd_protocol.address import split_address


@dataclass(frozen=True, slots=True)
class Scrape:
    samples: dict[tuple[str, str], float]
    """By name, and by the value of the one label that a sample may have."""

    @classmethod
    def take(cls, admin: str) -> Self:
        with closing(http.client.HTTPConnection(*split_address(admin), timeout=30)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = (sample for family in families for sample in family.samples)
        return cls({(each.name, ",".join(each.labels.values())): each.value for each in samples})

    def __sub__(self, earlier: Self) -> Self:
        before = Counter(earlier.samples)
        return type(self)({key: value - before[key] for key, value in self.samples.items()})

    def by_label(self, name: str) -> dict[str, float]:
        return {label: value for (each, label), value in self.samples.items() if each == name}

    def __getitem__(self, name: str) -> float:
        """The sum over every label."""
        if not (values := self.by_label(name)):
            raise KeyError(name)
        return sum(values.values())

    def quantile(self, histogram: str, share: float) -> float:
        """Interpolated within its bucket, as Prometheus does. Past the last bound, that bound."""
        buckets = sorted((float(le), count) for le, count in self.by_label(f"{histogram}_bucket").items())
        rank = share * buckets[-1][1]
        for (low, below), (high, within) in pairwise([(0.0, 0.0), *buckets]):
            if within >= rank > below:
                return low if math.isinf(high) else low + (high - low) * (rank - below) / (within - below)
        return 0.0

"""Counts each Job's finished runs and skips while this replica leads.

`increase()` sees only the differences between samples, so a counter must be scraped at zero before it is
scraped at one. Exporting zeros for every phase and reason would take 16 series per Job. So only Succeeded and
Failed are always exported, and any other series shows zero on the first scrape after its first count.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from rota.model.phases import Phase
from rota.model.reasons import Reason


class Counts:
    def __init__(self, always_exported: Iterable[str] = ()) -> None:
        self._always_exported = dict.fromkeys(always_exported, 0)
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._last_scraped: dict[int, dict[str, int]] = {}

    def add(self, job_id: int, label: str, count: int = 1) -> None:
        self._counts[job_id][label] += count

    def scrape(self, job_id: int) -> dict[str, int]:
        """Return the Job's counts by label.

        A label that has not been scraped before is reported as zero this time.
        """
        if job_id not in self._counts:
            return self._always_exported
        already_scraped = self._last_scraped.get(job_id, self._always_exported)
        counts = {
            label: count if label in already_scraped else 0 for label, count in self._counts[job_id].items()
        }
        scraped = self._last_scraped[job_id] = self._always_exported | counts
        return scraped

    def job_ids(self) -> set[int]:
        return set(self._counts)

    def forget(self, job_id: int) -> None:
        self._counts.pop(job_id, None)
        self._last_scraped.pop(job_id, None)


class Tallies:
    def __init__(self) -> None:
        self.runs = Counts(always_exported=(Phase.SUCCEEDED, Phase.FAILED))
        self.skips = Counts()
        self.last_missed: dict[int, float] = {}

    def add_skips(self, job_id: int, reason: Reason, count: int) -> None:
        self.skips.add(job_id, reason, count)
        if reason is Reason.MISSED:
            self.last_missed[job_id] = time.time()

    def job_ids(self) -> set[int]:
        return self.runs.job_ids() | self.skips.job_ids()

    def forget(self, job_ids: Collection[int]) -> None:
        for job_id in job_ids:
            self.runs.forget(job_id)
            self.skips.forget(job_id)
            self.last_missed.pop(job_id, None)


TALLIES = Tallies()

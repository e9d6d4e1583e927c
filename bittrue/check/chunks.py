"""Run checks over a long run's samples, a chunk at a time, and add up their results."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from bittrue.check.result import BackendResult
from bittrue.check.stimulus import Stimulus
from bittrue.golden.graph import Tensors

# What a check returns if it has only started its work: a function that waits for the result.
Started = Callable[[], BackendResult]
# A check takes a chunk's golden tensors, and the number of the chunk's first sample.
Check = Callable[[Tensors, int], BackendResult | Started]


class Totals(dict[str, BackendResult]):
    """The result of each row of a report, over the chunks so far."""

    def __init__(self) -> None:
        super().__init__()
        self._samples = Counter[str]()

    def run(self, chunks: Iterable[Tensors], checks: Mapping[str, Check]) -> None:
        """Give each chunk to each row's check, until the chunks run out or every row has ended."""
        start = 0
        for golden in chunks:
            count, started = len(next(iter(golden.values()))), {}
            for row, check in checks.items():
                if self.has_ended(row):
                    continue
                if isinstance(result := check(golden, start), BackendResult):
                    self._add(row, result, count)
                else:
                    started[row] = result
                del result  # which holds all the tensors of a backend
            for row, wait in started.items():
                self._add(row, wait(), count)
            start += count
            if all(map(self.has_ended, checks)):
                break
        self.update({row: self.pop(row) for row in checks if row in self})  # in the rows' order

    def has_ended(self, row: str) -> bool:
        """Tell whether a row could not finish a chunk, after which it is given no more."""
        return row in self and self[row].error is not None

    def _add(self, row: str, result: BackendResult, samples: int) -> None:
        start, result = self._samples[row], replace(result, execution=None)
        self._samples[row] += samples
        if row in self:
            result = self[row].followed_by(result, start)
        if wrong := result.mismatch:
            outputs = wrong.size * self._samples[row]
            result = replace(result, mismatch=replace(wrong, outputs=outputs))
        if gap := result.default_gap:
            result = replace(
                result, default_gap=replace(gap, outputs=gap.size * self._samples[row])
            )
        self[row] = result


def over_chunks(samples: Stimulus, check: Check) -> BackendResult:
    """Run one check on all the samples. The result carries the samples' remarks too."""
    totals = Totals()
    totals.run((golden for _, golden in samples.chunks()), {"": check})
    return replace(totals[""], remarks=samples.remarks | totals[""].remarks)

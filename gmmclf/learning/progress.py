"""Running a fit's tasks on threads, behind a progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from tqdm import tqdm

from gmmclf.encoding.sizes import Sizes
from gmmclf.engine.threads import in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def progress_bar(shown: bool, sizes: Sizes, stage: str = "", redraw_every: int = 1) -> tqdm:
    return tqdm(
        desc=stage,
        disable=not shown,
        delay=sizes.quiet_seconds,
        miniters=redraw_every,
        leave=False,
        unit=" steps",
    )


@dataclass(frozen=True)
class Workers:
    threads: int = 1
    bar: tqdm = field(default_factory=lambda: tqdm(disable=True))
    # On a small table most work is Python's, and threads would only queue for its lock.
    is_small: bool = False

    def map(
        self,
        stage: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        is_compiled: bool = False,
    ) -> list[Result]:
        # How many steps there are depends on what the search finds, so the total grows with it.
        if not self.bar.disable:
            self.bar.total = (self.bar.total or 0) + len(items)
            self.bar.set_description_str(stage, refresh=False)
        results, threads = [], 1 if self.is_small and not is_compiled else self.threads
        for result in in_threads(work, items, threads):
            results.append(result)
            self.bar.update()
        return results

    def meanwhile(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Start work on a spare thread, in the gaps between tasks. Return a call that awaits it."""
        if self.threads == 1 or self.is_small:
            return work
        pool = ThreadPoolExecutor(1, "gmmclf")
        started = pool.submit(work)
        pool.shutdown(wait=False)
        return started.result

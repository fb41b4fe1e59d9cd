"""Progress bars, and threads over tiles."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

from ._parallel import map_blocks, thread_count, worker_threads

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 16


def progress_bar(verbose: int, method: str = "fit", unit: str = "steps", **options: Any) -> Any:
    """A tqdm bar, which is hidden unless `verbose`."""
    return tqdm(desc=method, unit=f" {unit}", disable=not verbose, **options)


def run_tasks(
    work: Callable[[Task], Result],
    collect: Callable[[Task, Result], None],
    tasks: Sequence[Task],
    n_jobs: int | None,
    verbose: int,
) -> None:
    """Call `work` on threads, and `collect` in order. Only a few results are held at a time."""
    wave_size = _TASKS_PER_THREAD * thread_count(n_jobs)
    bar = progress_bar(verbose, "transform", "tiles", total=len(tasks))

    def run_wave(wave: Sequence[Task]) -> None:
        def run(block: slice) -> Result:
            result = work(wave[block.start])
            with bar.get_lock():
                bar.update()
            return result

        for task, result in zip(wave, map_blocks(run, len(wave), 1, n_jobs), strict=True):
            collect(task, result)

    with bar, worker_threads():
        for first in range(0, len(tasks), wave_size):
            run_wave(tasks[first : first + wave_size])

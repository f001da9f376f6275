"""Running drills on several cores."""

import multiprocessing
import signal
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from itertools import cycle
from multiprocessing.connection import Connection

from botkit.ops import CommandFailed
from botkit.testing.drills.report import Report
from botkit.testing.process import shared_scratch_folder

Job = tuple[int, str]  # a seed, and a variant's name
Work = Callable[[Job], Report]


def in_order(work: Work, jobs: Sequence[Job], cores: int) -> Generator[Report, None, None]:
    """The report of each job, in the jobs' order, worked out by up to `cores` processes.

    Closing the generator ends them. Raises `CommandFailed` if one dies.
    """
    if (workers := min(cores, len(jobs))) == 1:
        yield from map(work, jobs)
        return
    with shared_scratch_folder(), ExitStack() as running:
        pipes = [_start(work, jobs[first::workers], running) for first in range(workers)]
        for (seed, _), pipe in zip(jobs, cycle(pipes)):
            try:
                yield pipe.recv()
            except EOFError:
                raise CommandFailed(f"the process that ran seed {seed} died") from None


def _start(work: Work, jobs: Sequence[Job], running: ExitStack) -> Connection:
    """Start a worker, and return the pipe that its reports come through."""
    context = multiprocessing.get_context("fork")  # since a bot's lambdas cannot be pickled
    reports, sender = context.Pipe(duplex=False)

    def work_through() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # its parent ends it
        reports.close()  # so that it ends too, should its parent be killed
        for job in jobs:
            sender.send(work(job))

    worker = context.Process(target=work_through, daemon=True)
    with sender:  # the worker's copy is then the only one, so its death closes the pipe
        worker.start()
    running.enter_context(reports)
    running.callback(worker.join)
    running.callback(worker.kill)
    return reports

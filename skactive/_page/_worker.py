"""The process in which the model works. A thread would slow every answer, as they share a lock."""

import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from tqdm import tqdm

_campaign: Any = None  # in the worker: its own copy, which shares the file


class Worker:
    """Runs jobs on a copy of the campaign, one at a time. It starts again if it has died."""

    def __init__(self, campaign: Any) -> None:
        self._campaign, self._lock = campaign, threading.Lock()
        self._is_closed = False
        self._start()

    def submit(self, job: Callable[..., Any], *arguments: Any) -> Future[tuple[Any, list[str]]]:
        """The future of `job(campaign, *arguments)`, and of the warnings that it gives."""
        with self._lock:
            try:
                return self._executor.submit(_run, job, arguments)
            except BrokenProcessPool:
                if self._is_closed:
                    raise
                self._start()
                return self._executor.submit(_run, job, arguments)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._executor.shutdown(kill_workers=True)

    def _start(self) -> None:
        try:
            copy = cloudpickle.dumps(self._campaign)
        except Exception as error:
            raise TypeError(
                f"The page trains in another process, but the learner or the pool cannot be "
                f"pickled: {error}. Take that part out of it, or label with prompt()."
            ) from error
        self._lifeline = Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(1, initializer=_begin, initargs=self._lifeline[:1])
        self._executor.submit(_keep, copy)


def _begin(lifeline: Any) -> None:
    def end_with_the_server() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=end_with_the_server, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server gets Ctrl-C too, and ends this
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which is reported as leaked


def _keep(copy: bytes) -> None:
    global _campaign
    _campaign = copy


def _run(job: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, list[str]]:
    global _campaign
    if isinstance(_campaign, bytes):  # here, so that a failure reaches whoever waits for the job
        _campaign = pickle.loads(_campaign)
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("ignore", module="sklearn")  # those are not for a labeller
        result = job(_campaign, *arguments)
    told = (str(each.message) for each in caught if each.category is UserWarning)
    return result, list(dict.fromkeys(told))

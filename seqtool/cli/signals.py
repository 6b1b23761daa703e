"""What SIGINT, SIGTERM and SIGHUP do to the command. One that the parent ignores, as nohup does, stays ignored."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
REMINDER_SECONDS = 0.25
# Stopping a cluster or abandoning an upload takes a while, but not for ever.
CLEARING_SECONDS = 30

# The exit status, once a signal has come.
status = 0


class Signalled(KeyboardInterrupt):
    """Unwinds the main thread, so that temporary files are removed."""


def exit_at_once() -> None:
    """Make a signal end the process at once, while there is nothing to clear up."""
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    _handle(lambda number, frame: os._exit(128 + number))


def unwind() -> None:
    """Make a signal raise `Signalled` in the main thread."""
    arrivals, notices = os.pipe()
    os.set_blocking(notices, False)
    signal.set_wakeup_fd(notices, warn_on_full_buffer=False)
    threading.Thread(target=_keep_reminding, args=(arrivals,), name="seqtool-signals", daemon=True).start()
    signal.signal(signal.SIGALRM, _on_reminder)
    _handle(_on_signal)


def _handle(handler: Callable[[int, object], None]) -> None:
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _on_signal(number: int, frame: object) -> None:
    global status
    # A second signal must not interrupt the clearing up.
    if not status:
        status, sys.unraisablehook = 128 + number, lambda lost: None
        raise Signalled


def _on_reminder(number: int, frame: object) -> None:
    if status and sys.exception() is None:
        raise Signalled


def _keep_reminding(arrivals: int) -> NoReturn:
    """After a signal, interrupt the main thread again and again, and at last end the process.

    A signal that another thread takes does not wake the main one, and a finalizer swallows the exception.
    """
    while (number := os.read(arrivals, 1)[0]) not in STOPPING:
        pass
    for _ in range(int(CLEARING_SECONDS / REMINDER_SECONDS)):
        time.sleep(REMINDER_SECONDS)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)
    os._exit(128 + number)

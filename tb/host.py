"""The bench's end of its socket to the host process. The socket arrives as standard input."""

import os
import pickle
import socket
import time

from bittrue.tb.messages import Alive


class Host:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        # So that a design that reads stdin cannot take a job.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._reader = self._socket.makefile("rb")
        self._last_sent = time.monotonic()

    def next_job(self) -> object:
        """Wait for the next job. Return None once the host has closed the socket."""
        return pickle.load(self._reader) if self._reader.peek() else None

    def send(self, reply: object) -> None:
        self._socket.sendall(pickle.dumps(reply))
        self._last_sent = time.monotonic()

    def keep_alive(self, cycles: int = 0, sample_cycles: int = 0) -> None:
        if time.monotonic() - self._last_sent > 1:
            self.send(Alive(cycles, sample_cycles))

"""A bench's end of the socket to the host, which it is given as its standard input."""

import os
import pickle
import socket
import time

from bittrue.tb.messages import Alive


class Host:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a design may read its input too
        self._reader = self._socket.makefile("rb")
        self._last_sent = time.monotonic()

    def next_job(self) -> object:
        """None once the host has hung up."""
        return pickle.load(self._reader) if self._reader.peek() else None

    def send(self, reply: object) -> None:
        self._socket.sendall(pickle.dumps(reply))
        self._last_sent = time.monotonic()

    def keep_alive(self, cycles: int = 0, sample_cycles: int = 0) -> None:
        if time.monotonic() - self._last_sent > 1:
            self.send(Alive(cycles, sample_cycles))

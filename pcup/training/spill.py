"""Arrays set aside on disk, so that a data set is parsed once and never held in memory."""

import threading
from typing import IO, NamedTuple

import numpy as np


class Spilled(NamedTuple):
    spill: Spill
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def load(self) -> np.ndarray:
        with self.spill.lock:
            self.spill.file.seek(self.offset)
            data = bytearray(self.spill.file.read(int(np.prod(self.shape)) * self.dtype.itemsize))
        return np.frombuffer(data, self.dtype).reshape(self.shape)


class Spill:
    def __init__(self, file: IO[bytes]):
        self.file, self.lock = file, threading.Lock()

    def add(self, array: np.ndarray) -> Spilled:
        with self.lock:
            offset = self.file.seek(0, 2)
            self.file.write(array.tobytes())
        return Spilled(self, offset, array.shape, array.dtype)

"""Writes the buffers that matvec.ptx starts with, and what it should leave in y."""

import numpy as np

x = np.arange(-64, 64, dtype=np.int8)
w = (np.arange(4 * 128).reshape(4, 128) % 251 - 125).astype(np.int8)
np.savez("inputs.npz", x=x, w=w, y=np.zeros(4, np.int32))
np.savez("expected.npz", y=w.astype(np.int32) @ x)

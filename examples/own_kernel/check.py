import numpy as np

import bittrue

kernels = bittrue.load_kernels("rows.cu")
x = np.random.default_rng(0).random((4, 300), np.float32)
sums = np.zeros(4, np.float32)
kernels.row_sums(x, sums, 300, grid=4, block=128)
np.testing.assert_allclose(sums, x.sum(axis=1), rtol=1e-5)
print("the sums are right")

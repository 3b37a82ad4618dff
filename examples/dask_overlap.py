"""Blur an image chunk by chunk on a dask cluster. Needs `pip install "dask[array,distributed]"`.

A jitted function travels to the workers as IR, and each compiles it for its own CPU.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import jittir


def blur(image):
    padded = np.pad(image, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9


def main():
    image = np.random.default_rng(0).random((1000, 1500), dtype=np.float32)
    chunks = da.from_array(image, chunks=(400, 400))
    # dask already keeps every core busy, and chunks differ in size.
    fast_blur = jittir.jit(blur, threads=1, dynamic=True)
    # Each chunk borrows one pixel from its neighbours. `meta` spares dask a trial call.
    blurred = chunks.map_overlap(fast_blur, depth=1, boundary="none", meta=np.empty((0, 0), np.float32))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        result = blurred.compute()
    np.testing.assert_array_equal(result, blur(image))
    print(f"{blurred.npartitions} chunks on 2 workers equal numpy on the whole image")


if __name__ == "__main__":
    main()

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jittir
from tests.support.kernels import filled, function

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
tokenize = pytest.importorskip("dask.base").tokenize

ROOT = Path(__file__).parents[2]
BOTH = "A: float32[n, m]; B: float32[n, m]"
DOUBLE = function(BOTH, "for i, j in T.grid(n, m):\n    B[i, j] = A[i, j] + A[i, j]")
STENCIL = function(
    BOTH, "for i, j in T.grid(n, m):\n    B[i, j] = A[T.max(i - 1, 0), j] + A[i, T.min(j + 1, m - 1)]"
)
IMAGE = filled(50, 70)
META = np.empty((0, 0), "float32")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, processes=True, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "make", [lambda: jittir.compile(DOUBLE), lambda: jittir.jit(lambda x: x + x)], ids=["kernel", "jitted"]
)
def test_map_blocks(client, make):
    doubled = da.from_array(IMAGE, chunks=(20, 32)).map_blocks(make(), dtype="float32")
    np.testing.assert_array_equal(client.compute(doubled).result(60), 2 * IMAGE)


@pytest.mark.parametrize("jitted", [False, True])
def test_map_overlap(client, jitted):
    def local(x):  # No worker can import this.
        padded = np.pad(x, 1, mode="edge")
        return padded[:-2, 1:-1] + padded[1:-1, 2:]

    call = jittir.jit(local) if jitted else jittir.compile(STENCIL)
    result = da.from_array(IMAGE, chunks=(20, 32)).map_overlap(call, depth=1, boundary="none", meta=META)
    np.testing.assert_array_equal(client.compute(result).result(60), local(IMAGE))


def test_a_kernels_token_depends_only_on_its_program_and_options():
    kernel = jittir.compile(DOUBLE)
    token = tokenize(kernel, ensure_deterministic=True)
    kernel(IMAGE[::2])
    assert token == tokenize(kernel) == tokenize(jittir.compile(DOUBLE.script()))
    assert token not in (tokenize(jittir.compile(STENCIL)), tokenize(jittir.compile(DOUBLE, fastmath=True)))
    script = "import dask.base, jittir, sys; print(dask.base.tokenize(jittir.compile(sys.argv[1])))"
    elsewhere = subprocess.check_output([sys.executable, "-c", script, DOUBLE.script()], cwd=ROOT, text=True)
    assert elsewhere.strip() == token


def test_a_jitted_functions_token_covers_what_it_captures():
    def scaling(factor):
        return jittir.jit(lambda x: x * factor)

    assert tokenize(scaling(2), ensure_deterministic=True) == tokenize(scaling(2)) != tokenize(scaling(3))

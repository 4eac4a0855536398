"""Thin calls into LAPACK: on small matrices, SciPy's and NumPy's own checks cost more than the work."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock

import numpy as np
from scipy.linalg import cython_lapack, lapack
from threadpoolctl import ThreadpoolController

from otttn.kernels.compilation import exported_address
from otttn.kernels.gram import clear_lower

# Columns that a blocked QR takes at a time.
BLOCK = 32
_LIMITS: list[AbstractContextManager[object]] = []
_LIMITS_LOCK = Lock()
# Looking for them takes milliseconds.
_libraries = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On matrices this small, threads cost more than they give, and their number would change the rounding.

    The limit is the whole process's. So whichever thread leaves undoes the latest limit, and the last the first.
    """
    with _LIMITS_LOCK:
        _LIMITS.append(_libraries().limit(limits=1, user_api="blas").__enter__())
    try:
        yield
    finally:
        with _LIMITS_LOCK:
            _LIMITS.pop().__exit__(None, None, None)


def qr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """matrix = q @ r, where q has orthonormal columns and as few as the shape allows."""
    if matrix.size > 20_000:
        return np.linalg.qr(matrix)
    packed, reflectors, _, _ = lapack.dgeqrf(matrix)
    q = lapack.dorgqr(packed[:, : len(reflectors)], reflectors)[0]
    return q, q.T.dot(matrix)


def svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    u, values, vt, failed = lapack.dgesdd(matrix, full_matrices=0)
    if failed:
        u, values, vt, failed = lapack.dgesvd(matrix, full_matrices=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition did not converge.")
    return u, values, vt


def _on_triangle(name: str, matrix: np.ndarray, *flags: bytes) -> int:
    """A routine on the lower triangle, in place. SciPy's wrapper would hold the interpreter's lock meanwhile."""
    if not len(matrix):
        return 0
    assert matrix.dtype == float and matrix.flags.f_contiguous and matrix.shape == matrix.shape[:1] * 2
    size, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    _routine(name)(b"L", *flags, size, ctypes.c_void_p(matrix.ctypes.data), size, ctypes.byref(status))
    return status.value


@cache
def _routine(name: str) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None)(exported_address(cython_lapack.__name__, name))


def cholesky(gram: np.ndarray) -> np.ndarray:
    """The lower factor of a semi-definite matrix, from its lower triangle.

    The diagonal is raised by as little as makes the factor exist, which is the size of rounding errors.
    """
    for jitter in (1e-14, 1e-12, 1e-10, 1e-7, 1e-3):
        raised = gram.copy("F")
        diagonal = raised.ravel("K")[:: len(gram) + 1]
        diagonal *= 1 + jitter
        diagonal += 1e-300
        if not _on_triangle("dpotrf", raised):
            clear_lower(raised.T)
            return raised
    raise np.linalg.LinAlgError("The matrix is not positive semi-definite.")


def solve_factored(factor: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(factor, right_side, lower=1)[0]


def invert_lower(factor: np.ndarray) -> np.ndarray:
    _on_triangle("dtrtri", inverse := factor.copy("F"), b"N")
    return inverse


def lower_square(factor: np.ndarray) -> np.ndarray:
    """The lower triangle of factor.T @ factor."""
    _on_triangle("dlauum", square := factor.copy("F"))
    return square

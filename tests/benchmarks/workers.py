"""Processes that each work on one core."""

import multiprocessing

import numba


def _on_one_core(initializer, initargs):
    numba.config.NUMBA_NUM_THREADS = 1
    if initializer:
        initializer(*initargs)


def Pool(processes=None, initializer=None, initargs=()):
    """Forked, so that they inherit the warning filters and BLAS's limit."""
    return multiprocessing.get_context("fork").Pool(processes, _on_one_core, (initializer, initargs))

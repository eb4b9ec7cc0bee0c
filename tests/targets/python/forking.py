"""A parent only waits, while one of its three forked workers has far more to do than the others."""

import multiprocessing
import timeit


def start_workers():
    context = multiprocessing.get_context("fork")
    jobs = [{"number": number} for number in (1_000_000, 1_000_000, 40_000_000)]
    workers = [context.Process(target=timeit.timeit, kwargs=job) for job in jobs]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


start_workers()

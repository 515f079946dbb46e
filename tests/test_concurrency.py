import threading
import time

import pytest

from provisioner import concurrency


def test_nested_work_keeps_its_order_and_stays_within_the_one_bound():
    idle = threading.active_count()
    busiest = []

    def leaf(number):
        busiest.append(threading.active_count())
        time.sleep(0.005)
        return number

    results = concurrency.each(lambda _: concurrency.each(leaf, range(30)), range(30))
    assert results == [list(range(30))] * 30
    # A thread is still counted for a moment after it has given up its place.
    assert 32 < max(busiest) - idle <= concurrency.MOST_THREADS + 32


def test_work_goes_on_when_no_thread_is_free(monkeypatch):
    monkeypatch.setattr(concurrency, "_free_threads", threading.Semaphore(1))
    assert concurrency.each(lambda word: concurrency.each(str.upper, word), ["ab", "c"]) == [["A", "B"], ["C"]]


def test_a_freed_thread_joins_work_that_got_too_few(monkeypatch):
    monkeypatch.setattr(concurrency, "_free_threads", threading.Semaphore(3))
    short_handed = threading.Event()
    both = threading.Barrier(2, timeout=10)

    def meet(_):
        short_handed.set()
        return both.wait()

    # The meeting gets the one thread that is left, and cannot end until it has the other job's too.
    jobs = {"other": lambda: short_handed.wait(10), "meeting": lambda: concurrency.each(meet, range(2))}
    assert sorted(concurrency.together(jobs)["meeting"]) == [0, 1]


def test_the_first_error_is_raised_only_once_all_work_has_ended():
    done = []

    def work(divisor):
        time.sleep(divisor / 100)
        done.append(1 / divisor)

    with pytest.raises(ZeroDivisionError):
        concurrency.each(work, [0, 1, 2])
    assert sorted(done) == [0.5, 1]

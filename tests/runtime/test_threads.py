import threading
import time

import pytest

from pcup.runtime.threads import ordered_map, parallel_map, run_on_threads


class Gauge:
    """The most blocks that were ever open at once."""

    def __init__(self):
        self.lock, self.now, self.most = threading.Lock(), 0, 0

    def __enter__(self):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)

    def __exit__(self, *_):
        with self.lock:
            self.now -= 1


@pytest.mark.parametrize("count", [1, 2, 5])
def test_nested_maps_keep_their_order_and_open_no_more_than_there_are_threads(count):
    outer, inner, threads = Gauge(), Gauge(), set()

    def leaf(number):
        with inner:
            threads.add(threading.get_ident())
            time.sleep(0.001)
            return number

    def branch(size):
        with outer:
            return parallel_map(leaf, range(size))

    sizes = [3, 20, 0, 1, 9] * 4
    assert run_on_threads(count, lambda: parallel_map(branch, sizes)) == [list(range(size)) for size in sizes]
    assert max(outer.most, inner.most, len(threads)) <= count


def test_one_piece_of_work_is_shared_by_all_threads():
    everyone = threading.Barrier(3, timeout=30)

    def work():
        return parallel_map(lambda _: parallel_map(lambda _: everyone.wait(), range(3)), [0])

    assert sorted(run_on_threads(3, work)[0]) == [0, 1, 2]


def test_a_map_works_only_a_little_ahead_and_stops_at_an_error():
    started = []

    def task(number):
        started.append(number)
        if number == 30:
            raise KeyError(number)

    def work():
        results = ordered_map(task, range(1000))
        next(results)
        assert len(started) < 10
        list(results)

    with pytest.raises(KeyError):
        run_on_threads(2, work)
    assert len(started) < 40

"""Work on all cores, for functions that spend their time outside the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from threading import Lock, Thread, local
from typing import Any

from numba import config

_OWN = local()


def in_parallel[Item, Result](function: Callable[[Item], Result], items: Sequence[Item], most: int) -> list[Result]:
    """On up to so many threads, this one among them. Inside such work, no more are started.

    They end with the call, which leaves nothing to break a fork. They share one queue, so a busy processor delays
    no more than an item.
    """
    count = min(most, len(items), config.NUMBA_NUM_THREADS)
    if count < 2 or getattr(_OWN, "is_busy", False):
        return list(map(function, items))
    places, results, errors = iter(range(len(items))), list[Any]([None] * len(items)), list[BaseException]()

    def work() -> None:
        _OWN.is_busy = True
        try:
            for place in places:
                results[place] = function(items[place])
        except BaseException as error:
            errors.append(error)
            deque(places, maxlen=0)
        finally:
            _OWN.is_busy = False

    helpers = [Thread(target=work) for _ in range(count - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return results


def in_turns[Item](streams: Sequence[Iterator[Item]], count: int, most: int) -> list[list[Item]]:
    """So many items of each stream. Threads take one at a time, so three streams keep two cores busy."""
    locks, items = [Lock() for _ in streams], [list[Item]() for _ in streams]

    def advance(stream: int) -> None:
        with locks[stream]:
            items[stream].append(next(streams[stream]))

    in_parallel(advance, list(range(len(streams))) * count, min(most, len(streams)))
    return items

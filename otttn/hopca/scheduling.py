"""Running independent steps side by side, so that their points reach the model in one batch."""

from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

# Yields points, is sent the model's outputs there, and returns its result.
type Step[Result] = Generator[np.ndarray, np.ndarray, Result]


def together[Result](
    steps: Sequence[Step[Result]], asked: Callable[[np.ndarray], Step[np.ndarray]]
) -> Step[list[Result]]:
    """`asked` is the step that gets the outputs for one batch."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(steps)))
    while answers:
        requests = {}
        for index, answer in answers.items():
            try:
                requests[index] = steps[index].send(answer)
            except StopIteration as finished:
                results[index] = finished.value
        if not requests:
            break
        stops = np.cumsum([len(points) for points in requests.values()])
        values = yield from asked(np.vstack(list(requests.values())))
        answers = dict(zip(requests, np.split(values, stops[:-1])))
    return [results[index] for index in range(len(steps))]


def completed[Result](step: Step[Result], model: Callable[[np.ndarray], np.ndarray]) -> Result:
    """For a model that answers at once."""
    try:
        points = next(step)
        while True:
            points = step.send(model(points))
    except StopIteration as finished:
        return finished.value


def sliced(inputs: Sequence[int], points: np.ndarray, columns: np.ndarray) -> Step[np.ndarray]:
    """The model with `inputs` from each of the points and the rest from each column: (points, columns x outputs)."""
    grid = np.tile(columns, (len(points), 1, 1))
    grid[:, :, list(inputs)] = points[:, None]
    values = yield grid.reshape(-1, columns.shape[1])
    return values.reshape(len(points), -1)

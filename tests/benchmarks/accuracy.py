"""The default fit beside sparse chaos and kriging on the same samples.

`accuracy.py published` takes the published problems at 100 and 400 points. `accuracy.py FIRST STOP`
draws those seeds from the random families, and `accuracy.py FIRST STOP large` does so at 1,000
and 3,000 points. Judge a change on seeds that it was not developed on.
"""

import sys
import time
import warnings

import families
import numpy as np
import peers
from published import published

import otttn

# No user can tell errors apart below the floor, and no single case may decide the mean.
FLOOR, CAP = 1e-8, 100


def cases(arguments):
    if arguments == ["published"]:
        return [(name, problem, size, 0) for name, problem in published().items() for size in (100, 400)]
    sizes = families.LARGE if "large" in arguments else families.SMALL
    return [(*families.draw(seed, sizes), seed) for seed in range(int(arguments[0]), int(arguments[1]))]


def measure(name, problem, size, seed):
    x, y = problem.sample(size, seed)
    algorithm, start = otttn.TreeTensorAlgorithm(x, y, problem.distribution), time.process_time()
    algorithm.run()
    seconds, result = time.process_time() - start, algorithm.getResult()
    error = problem.error(result.predict)
    best = min(problem.error(peer(problem.distribution, x, y)) for peer in (peers.chaos, peers.kriging))
    # The estimate is of the error on new runs, their noise included.
    noise = problem.noise / problem.formula(problem.sample(10_000)[0]).std()
    optimism = max(np.hypot(error, noise) / np.hypot(1, noise), FLOOR) / max(result.getErrorEstimate()[0], FLOOR)
    gain = min(max(best, FLOOR) / max(error, FLOOR), CAP)
    print(f"{name:42}{size:5}  error {error:.1e}  gain {gain:5.1f}  over estimate {optimism:5.2f}  {seconds:4.1f} s")
    return gain, optimism, seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    gains, optimisms, seconds = np.array([measure(*case) for case in cases(sys.argv[1:])]).T
    print(f"gain: geometric mean {np.exp(np.log(gains).mean()):.1f}, worst {gains.min():.2f}")
    print(f"estimates within 3x: {np.mean(np.abs(np.log(optimisms)) < np.log(3)):.0%}")
    print(f"worst error over estimate: {optimisms.max():.1f}; {seconds.sum():.0f} s in all")

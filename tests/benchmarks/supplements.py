"""Gradients, cheaper models, uneven noise, bad runs and pass or fail outputs, each beside a peer.

`supplements.py MODE` takes one of the functions in `MODES`. With `held-back` after it, the solvers are those
that nothing was tuned on. A number is the seed.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import openturns as ot
import peers
from held_back import HELD_BACK
from honesty import interval_bounds, pick_and_freeze, true_indices
from pairs import HELD_BACK_PAIRS, PAIRS, fine_and_coarse
from solvers import SOLVERS
from threadpoolctl import threadpool_limits
from workers import Pool

import otttn

IS_HELD_BACK = "held-back" in sys.argv
SEED = next((int(each) for each in sys.argv if each.isdigit()), 0)


def fitted(problem, x, y, **calls):
    ot.RandomGenerator.SetSeed(SEED)
    algorithm = otttn.TreeTensorAlgorithm(x, y, problem.distribution)
    for name, arguments in calls.items():
        getattr(algorithm, name)(*arguments)
    start = time.process_time()
    algorithm.run()
    return algorithm.getResult(), time.process_time() - start


class Truth:
    def __init__(self, problem):
        self._scheme = pick_and_freeze(problem, 2048)
        self.x, self.y = (each[0] for each in self._scheme)

    def error(self, predict):
        return np.sqrt(np.mean((np.ravel(predict(self.x)) - self.y) ** 2)) / self.y.std()

    def held(self, result, noise=0.0):
        """Which new runs lie within their 95% bands."""
        runs = self.y + noise * np.random.default_rng(1).standard_normal(len(self.y))
        return np.abs(result.predict(self.x)[:, 0] - runs) < 1.96 * result.predictStandardDeviation(self.x)[:, 0]

    def honesty(self, result, seconds, noise=0.0):
        (low, high), indices = interval_bounds(result), true_indices(result, *self._scheme)[1]
        error, share = self.error(result.predict), np.sqrt(np.mean(np.square(noise))) / self.y.std()
        return {
            "error": error,
            "over estimate": np.hypot(error, share) / np.hypot(1, share) / result.getErrorEstimate()[0],
            "bands hold": self.held(result, noise).mean(),
            "intervals hold": np.mean((low <= indices) & (indices <= high)),
            "seconds": seconds,
        }


def gradients(problem, rng, blur=0.0):
    truth, (x, y) = Truth(problem), problem.sample(40, SEED)
    slopes = problem.gradients(x) * (1 + blur * rng.standard_normal(x.shape))
    figures = truth.honesty(*fitted(problem, x, y, setGradients=[slopes]))
    rivals = {"gradient kriging": peers.gradient_kriging(x, y, slopes), "values": fitted(problem, x, y)[0].predict}
    return {f"gain over {name}": truth.error(each) / figures["error"] for name, each in rivals.items()} | figures


def rough_gradients(problem, rng):
    return gradients(problem, rng, blur=0.1)


def fidelities(pair, rng):
    """Nested on even seeds."""
    fine, coarse = pair
    truth, cheap, dear = Truth(fine), coarse.sample(200, SEED), fine.sample(25, SEED + 100 * (SEED % 2))
    figures = truth.honesty(*fitted(fine, *dear, addLowFidelitySample=cheap))
    rival = min(map(truth.error, (peers.co_kriging(cheap, dear), peers.kriging(fine.distribution, *dear, 2.5))))
    alone = truth.error(fitted(fine, *dear)[0].predict)
    useless = fitted(fine, *dear, addLowFidelitySample=(cheap[0], np.sin(cheap[0][:, 0] / cheap[0][:, 0].std())))[0]
    gains = {"gain": rival / figures["error"], "gain over fine runs": alone / figures["error"]}
    return gains | {"the same if useless": alone / truth.error(useless.predict)} | figures


def noise(problem, rng):
    """Its deviation goes from 2.5% to 50% of the output's, with an input or with the output, in one of three ways."""
    truth, (x, y), kind = Truth(problem), problem.sample(300, SEED), problem.dimension % 3
    along = [np.append(x[:, 0], truth.x[:, 0]), np.append(y, truth.y), np.append(x[:, 1], truth.x[:, 1])][kind]
    levels = along.argsort().argsort() / len(along)
    factors = [1 + 19 * levels, 20**levels, 20 ** (4 * levels * (1 - levels))][kind]
    at_runs, at_tests = np.split(0.025 * truth.y.std() * factors, [len(y)])
    result, seconds = fitted(problem, x, y + at_runs * rng.standard_normal(len(y)))
    fifths = [each.mean() for each in np.array_split(truth.held(result, at_tests)[np.argsort(at_tests)], 5)]
    return {"least fifth": min(fifths), "greatest fifth": max(fifths)} | truth.honesty(result, seconds, at_tests)


def robust(problem, rng):
    """One run in twenty is off by 1 to 30 deviations."""
    truth, (x, y) = Truth(problem), problem.sample(200, SEED)
    spoiled = y + y.std() * (np.arange(200) < 10) * rng.choice([-1, 1], 200) * 30 ** rng.random(200)
    figures = truth.honesty(*fitted(problem, x, spoiled, setLoss=["robust"]))
    return {"over clean": figures["error"] / truth.error(fitted(problem, x, y)[0].predict)} | figures


def logistic(problem, rng):
    """The solver fails above its median, or above its 85% quantile."""
    truth, (x, y) = Truth(problem), problem.sample(200, SEED)
    threshold = np.quantile(truth.y, [0.5, 0.85][problem.dimension % 2])
    truth = Truth(type(problem)(problem.distribution, lambda x: 1.0 * (problem.formula(x) > threshold)))
    result, seconds = fitted(problem, x, y > threshold, setLoss=["logistic"])
    rivals = [peers.classifier(x, y > threshold, is_anisotropic) for is_anisotropic in (False, True)]
    ours, *theirs = (np.mean((np.ravel(each(truth.x)) > 0.5) != truth.y) for each in (result.predict, *rivals))
    gains = {"gain over isotropic": theirs[0] / ours, "over anisotropic": theirs[1] / ours, "wrong": ours}
    return gains | truth.honesty(result, seconds)


def chosen(problem, budget, **calls):
    ot.RandomGenerator.SetSeed(SEED)
    algorithm = otttn.HOPCAAlgorithm(problem.model(), problem.distribution)
    for name, arguments in {"setMaximumCallsNumber": [budget], **calls}.items():
        getattr(algorithm, name)(*arguments)
    start = time.process_time()
    algorithm.run()
    return algorithm.getResult(), time.process_time() - start


def chosen_fidelities(pair, rng):
    """A budget of 30 with a coarse model that costs 2%, beside one of 90 without it."""
    fine, coarse = pair
    truth, (result, seconds) = Truth(fine), chosen(fine, 30, addLowFidelityModel=[coarse.model(), 0.02])
    figures = truth.honesty(result, seconds)
    gain = truth.error(chosen(fine, 90)[0].predict) / figures["error"]
    return {"gain": gain, "fine runs": len(result.getInputSample())} | figures


MODES = {
    each.__name__: each for each in (gradients, rough_gradients, fidelities, chosen_fidelities, noise, robust, logistic)
}


def builders(mode):
    if "fidelities" in mode:
        return HELD_BACK_PAIRS if IS_HELD_BACK else PAIRS
    return HELD_BACK if IS_HELD_BACK else SOLVERS


def measure(mode, name):
    build = builders(mode)[name]
    return name, MODES[mode](fine_and_coarse(build) if "fidelities" in mode else build(), np.random.default_rng(SEED))


def summarise(named_rows):
    """Each row as it comes, then the means: plain for shares that hold, else geometric."""
    rows = []
    for name, figures in named_rows:
        print(f"{name:15}", "  ".join(f"{key} {value:.3g}" for key, value in figures.items()), flush=True)
        rows.append(figures)
    for key in rows[0]:
        values = np.array([row[key] for row in rows if key in row])
        mean = values.mean() if "hold" in key else np.exp(np.log(values).mean())
        print(f"{key}: {mean:.3g}, from {values.min():.3g} to {values.max():.3g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1), Pool() as pool:
        summarise(pool.imap(partial(measure, sys.argv[1]), builders(sys.argv[1])))

"""Refits the numbers that calibrate the posterior, and prints them as they stand in otttn/inference/tuning.py.

It learns from the development solvers on every design, from random functions of seeds 0 to 107 and 2000 to 2179,
and from heavy tails. The fits do not depend on those numbers, so with a folder as argument they are kept and reused.
"""

import pickle
import sys
import tempfile
from itertools import product
from pathlib import Path

import families
import honesty
import numpy as np
import openturns as ot
from designs import DESIGNS
from heavy import heavy
from scipy.optimize import minimize
from solvers import SOLVERS
from workers import Pool

import otttn
from otttn.api.laws.marginals import law_of
from otttn.api.study import Study
from otttn.inference import tuning
from otttn.inference.calibration import expected_error
from otttn.inference.data import Data
from otttn.inference.preparation import prepared
from otttn.inference.unseen import Unseen
from otttn.learning.alternating.algorithm import LearningOptions
from otttn.learning.fitting import concluded, learned
from otttn.learning.records import ignore
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints

FLOOR = 1e-8
ERROR_NUMBERS = ("OWN_FACTOR", "OPTIMISM", "PEAKING_POWER", "RIVAL_FACTOR", "UNSEEN_DEGREES", "UNSEEN_INTERACTIONS")
# An estimate that is too low does more harm than one as much too high.
ASYMMETRY = 2.0


class Case:
    def __init__(self, key, folder):
        if isinstance(key, int) or key[0] in heavy():
            _, self.problem, size = families.draw(key) if isinstance(key, int) else (key, heavy()[key[0]], key[1])
            self.x, self.y = self.problem.sample(size, key if isinstance(key, int) else 1)
            self.tests = self.problem.sample(10_000, 24_680)[0]
            self.truth = self.problem.formula(self.tests)
        else:
            self.problem, (self.tests, *_), (self.truth, *_) = honesty.reference(key[0])
            self.x, self.y = honesty.runs_of(*key)
        ot.RandomGenerator.SetSeed(0)
        self.rng = np.random.default_rng(0)
        self.law = law_of(self.problem.distribution, self.rng)
        self.runs = prepared(Data(self.x, self.y[:, None], np.ones(len(self.x))), self.law)
        path = folder / f"{key}.pickle"
        if not path.exists():
            free = Constraints([None] * self.law.dimension), LearningOptions()
            path.write_bytes(pickle.dumps(learned(self.runs.data, self.law, *free, self.rng, ignore)))
        self.outcome = pickle.loads(path.read_bytes())

    def posterior(self):
        return concluded(self.outcome, self.runs, self.law, self.rng, are_chosen=False).posterior


def error_facts(key, folder):
    """The true error; and what its estimate is made of, with the numbers of the unseen taken as one."""
    case = Case(key, folder)
    posterior, (evidence,) = case.posterior(), case.outcome.evidence
    misses, noise = posterior.mean(case.tests)[:, 0] - case.truth, case.problem.noise
    error = np.sqrt((np.mean(misses**2) + noise**2) / (case.truth.var() + noise**2))
    unseen = np.zeros(2)
    for term in [term for source in posterior.sources if isinstance(source, Unseen) for term in source.terms]:
        unseen[len(term.inputs) - 1] += np.sum(term.coefficients**2)
    signal = (posterior.totals * (1 - posterior.errors**2))[0]
    return (
        error,
        case.outcome.errors[0],
        (evidence, False),
        unseen / np.square([tuning.UNSEEN_DEGREES, tuning.UNSEEN_INTERACTIONS]),
        signal,
    )


def error_cost(numbers, facts):
    vars(tuning).update(zip(ERROR_NUMBERS, numbers))
    logs = []
    for error, score, grounds, unseen, signal in facts:
        square = expected_error(score, *grounds) ** 2 + unseen @ np.square(numbers[-2:])
        logs.append(np.log(np.clip(error, FLOOR, 1) / max(np.sqrt(square / (signal + square)), FLOOR)))
    return np.mean(np.square(logs) * np.where(np.array(logs) > 0, ASYMMETRY, 1))


def interval_facts(key, folder):
    """Each index's error over its half width."""
    case = Case(key, folder)
    posterior = case.posterior()
    runs = case.x, case.y[:, None], [f"x{i}" for i in range(case.law.dimension)], ["y"], np.ones(len(case.x))
    study = Study(posterior.mean, posterior.errors, [], case.problem.distribution, *runs, {}, "", given=posterior)
    result = otttn.TreeTensorResult(study)
    (own, truth), bounds = honesty.true_indices(result, *honesty.reference(key[0])[1:]), honesty.interval_bounds(result)
    return np.ravel(np.abs(truth - own) / np.abs(bounds - own).max(axis=0)) * tuning.INTERVAL_WIDTH


def calibrate(folder):
    solvers = honesty.cases(SOLVERS, DESIGNS)
    keys = [*solvers, *range(108), *range(2000, 2180), *product(heavy(), (60, 100, 200, 300))]
    with Pool() as pool:
        facts = pool.starmap(error_facts, [(key, folder) for key in keys], 5)
    numbers = minimize(error_cost, [getattr(tuning, name) for name in ERROR_NUMBERS], (facts,), "Nelder-Mead").x
    vars(tuning).update(zip(ERROR_NUMBERS, numbers.round(2)))
    filling = [(key, folder) for key in solvers if key[1] in honesty.SPACE_FILLING]
    with Pool(initializer=set_numbers, initargs=(numbers,)) as pool:
        ratios = pool.starmap(interval_facts, filling, 5)
    for name in ERROR_NUMBERS:
        print(f"{name} = {getattr(tuning, name):.2f}")
    print(f"INTERVAL_WIDTH = {np.quantile(np.concatenate(ratios), 0.95):.2f}")


def set_numbers(numbers):
    vars(tuning).update(zip(ERROR_NUMBERS, numbers))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, one_blas_thread():
        calibrate(Path(sys.argv[1] if sys.argv[1:] else scratch))

"""The experiments of Nouy's 2019 lectures on supervised learning, beside the published values.

Errors are over the output's RMS, as there. Name some of the tables to run only those.
"""

import sys
import warnings

import numpy as np
import openturns as ot
import problems

import otttn

TRIALS = 10


def finished(algorithm, **settings):
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    return algorithm.getResult()


def trials(problem, size, groups=(), **settings):
    """With the inputs shuffled anew each time: errors, storages, and whether the tree separates all the groups."""
    rows = []
    for seed in range(TRIALS):
        shuffled, places = problem.shuffled(seed)
        result = finished(otttn.TreeTensorAlgorithm(*shuffled.sample(size, seed), shuffled.distribution), **settings)
        cuts = [set(subset) for subset in result.getTree().getSubsets()]
        cuts += [set(range(problem.dimension)) - cut for cut in cuts]
        ideal = all(set(places[list(group)]) in cuts for group in groups)
        rows.append((shuffled.error(result.predict, centred=False), result.getComplexity(), ideal))
    return np.array(rows).T


def span(values, form=".1e"):
    return f"[{values.min():{form}}, {values.max():{form}}]"


def described(errors, storages, ideal):
    return f"{ideal.sum():.0f} ideal trees, error {span(errors)}, storage {span(storages, '.0f')}"


PAIRS = [(i, i + 1) for i in range(0, 10, 2)]


def bivariate():
    for size, published in [(500, "5 to 7 exact"), (1000, "9 to 10 exact, storage 357 to 673")]:
        errors, storages, ideal = trials(problems.bivariate_sum(), size, PAIRS, Degree=5)
        exact = f"{np.sum(errors < 1e-10)} exact"
        print(f"{size} points: {exact}, {described(errors, storages, ideal)} ({published})")


def noisy():
    published = {
        1000: ["9 trees, [9.4e-3, 3.8e-2]", "8 trees, [7.7e-4, 1.2e-1]", "10 trees, [7.5e-5, 3.1e-2]"],
        5000: ["10 trees, [5.5e-3, 7.3e-3]", "10 trees, [2.8e-4, 3.5e-4]", "10 trees, [2.9e-5, 3.6e-5]"],
        10_000: ["10 trees, [1.8e-3, 5.7e-3]", "10 trees, [1.8e-4, 2.3e-4]", "10 trees, [1.9e-5, 2.4e-5]"],
    }
    for size, rows in published.items():
        for noise, row in zip((0.1, 0.01, 0.001), rows):
            outcome = described(*trials(problems.bivariate_sum(noise), size, PAIRS, Degree=5))
            print(f"{size} points, noise {noise}: {outcome} ({row})")


def composition():
    outcome = described(*trials(problems.composition(), 1000, [*PAIRS[:4], (0, 1, 2, 3)]))
    print(f"1000 points: {outcome} (9 trees, [1.8e-5, 1.8e-4], [360, 1062])")


def anisotropic():
    print(f"100 points: median error {np.median(trials(problems.anisotropic(), 100)[0]):.1e} (7.2e-7)")


def active(problem, **settings):
    """Medians over five seeds of the runs, the error and the storage."""
    rows = []
    for seed in range(5):
        ot.RandomGenerator.SetSeed(seed)
        model = problem.model()
        result = finished(otttn.HOPCAAlgorithm(model, problem.distribution), **settings)
        rows.append((model.getEvaluationCallsNumber(), problem.error(result.predict, False), result.getComplexity()))
    return "{:.0f} runs, error {:.1e}, storage {:.0f}".format(*np.median(rows, axis=0))


def henon_heiles():
    for factor, counts in [(1, (165, 390, 840, 2190, 4440)), (10, (1515, 3765, 8265, 21765, 44265))]:
        for dimension, count in zip((5, 10, 20, 50, 100), counts):
            settings = {"Tree": otttn.DimensionTree.TensorTrain(dimension), "Degree": 4, "Ranks": 3}
            row = active(problems.henon_heiles(dimension), Refinement=False, SamplingFactor=factor, **settings)
            print(f"{dimension} inputs, factor {factor}: {row} ({count} runs)")
    row = active(problems.henon_heiles(20), Refinement=False, Degree=4, Tolerance=1e-8)
    print(f"20 inputs, tolerance 1e-8: {row} (3101 runs, [1.6e-14, 2.9e-14], 1047)")


def borehole_pass():
    runs = ["39", "88-100", "159-186", "328", "444-472", "596-664", "1042-1267", "1567", "1719-1854", "2482-2828"]
    errors = [(0.18, 0.27), (3e-3, 4e-2), (8e-4, 1.9e-3), (2.5e-5, 5.6e-5), (6e-6, 1.6e-5)]
    errors += [(3.1e-6, 5.7e-6), (1e-7, 6.3e-7), (1.1e-8, 7.1e-8), (2e-9, 4.9e-8), (3e-10, 1.9e-9)]
    for power, (count, error) in enumerate(zip(runs, errors), 1):
        row = active(problems.borehole(), Refinement=False, Tolerance=10.0**-power)
        print(f"tolerance 1e-{power}: {row} ({count} runs, {span(np.array(error))})")

    row = active(problems.borehole(), Refinement=False, Tolerance=0.1, Degree=1)
    print(f"tolerance 1e-1 at the published degree of 1: {row}")


def borehole_budget():
    for budget, error in [(53, 8e-4), (109, 2.5e-5), (198, 3.1e-6), (522, 1.1e-8)]:
        row = active(problems.borehole(), MaximumCallsNumber=budget)
        print(f"budget {budget}: {row} ({error:.1e} in three times the runs)")


def square_root():
    """The error is summed over cells that shrink towards the singularity, where random points would miss it."""
    runs = ["182-230", "314-350", "514-606", "838-962", "1270-1398", "1900-2036", "2444-2718", "3304-3468"]
    runs += ["4116-4328", "5024-5136"]
    errors = [9.3e-3, 3.7e-3, 5.4e-4, 1.3e-4, 1.8e-5, 1.3e-6, 4.9e-7, 1.0e-7, 2.2e-8, 8.6e-10]
    edges = np.geomspace(1e-15, 1, 100_001)
    t, widths = np.sqrt(edges[1:] * edges[:-1])[:, None], np.diff(edges)

    def row(**settings):
        rows = []
        for seed in range(5):
            ot.RandomGenerator.SetSeed(seed)
            result = finished(otttn.HOPCAAlgorithm(ot.SymbolicFunction("t", "sqrt(t)"), ot.Uniform(0, 1)), **settings)
            error = np.sqrt(2 * widths @ (result.predict(t) - np.sqrt(t))[:, 0] ** 2)
            rows.append((len(result.getInputSample()), error, result.getComplexity()))
        return "{:.0f} runs, error {:.1e}, storage {:.0f} at worst".format(*np.max(rows, axis=0))

    train = {"Bases": otttn.TensorizedBasis(40, 0), "Tree": otttn.DimensionTree.TensorTrain(40), "Refinement": False}
    for power, (count, error) in enumerate(zip(runs, errors), 1):
        print(f"tolerance 1e-{power}: {row(**train, Tolerance=10.0**-power)} ({count} runs, {error:.1e} at best)")
    print(f"TensorizedBasis() and no other setting: {row(Bases=otttn.TensorizedBasis())}")


TABLES = [anisotropic, bivariate, composition, noisy, henon_heiles, borehole_pass, borehole_budget, square_root]

if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    for table in TABLES:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{table.__name__} (published values in brackets)")
            table()

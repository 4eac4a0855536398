"""Two of OpenTURNS' use cases with no settings, beside sparse chaos: a copula, and three outputs."""

import numpy as np
import peers
from openturns.usecases import cantilever_beam, fire_satellite
from problems import Problem

import otttn

beam, satellite = cantilever_beam.CantileverBeam(), fire_satellite.FireSatelliteModel()
for name, case, size in [("cantilever beam", beam, 100), ("fire satellite", satellite, 200)]:
    problem = Problem(case.distribution, lambda x, case=case: np.array(case.model(x)))
    (x, y), (fresh, expected) = problem.sample(size), problem.sample(3000, seed=1)
    algorithm = otttn.TreeTensorAlgorithm(x, y, case.distribution)
    algorithm.run()
    ours = algorithm.getResult().predict(fresh)
    chaos = np.hstack([peers.chaos(case.distribution, x, column)(fresh) for column in y.T])
    for method, values in [("otttn", ours), ("sparse chaos", chaos)]:
        errors = np.sqrt(np.mean((values - expected) ** 2, axis=0)) / expected.std(axis=0)
        print(f"{name}, {size} runs, {method}:", *(f"{error:.1e}" for error in errors))

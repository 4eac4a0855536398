"""Twelve published problems: those of Nouy's lectures, and engineering functions from the UQTestFuns package."""

import numpy as np
import openturns as ot
import problems
import uqtestfuns


def _marginal(marginal):
    p = np.clip(marginal.parameters, -1e12, 1e12).tolist()
    kind = marginal.distribution.removeprefix("trunc-")
    if kind == "triangular":
        return ot.Triangular(p[0], p[2], p[1])
    if kind == "gumbel":
        law = ot.Gumbel(p[1], p[0])
    else:
        law = {"uniform": ot.Uniform, "normal": ot.Normal, "lognormal": ot.LogNormal}[kind](*p[:2])
    return law if len(p) == 2 else ot.TruncatedDistribution(law, ot.Interval(*p[2:]))


def from_package(name, *arguments):
    function = getattr(uqtestfuns, name)(*arguments)
    distribution = ot.JointDistribution([_marginal(marginal) for marginal in function.prob_input.marginals])
    return problems.Problem(distribution, lambda x: np.ravel(function(np.array(x))))


def published():
    return {
        "anisotropic": problems.anisotropic(),
        "bivariate sum": problems.bivariate_sum().shuffled(0)[0],
        "composition": problems.composition().shuffled(0)[0],
        "Borehole": problems.borehole(),
        "Ishigami": problems.ishigami(),
        **{name: from_package(name) for name in ("Piston", "WingWeight", "Flood", "Sulfur", "Friedman10D", "Welch20D")},
        "SobolG": from_package("SobolG", 8),
    }

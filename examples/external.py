"""
An external program that sometimes fails
========================================

The simulator is a program behind a queue: it reads a file of inputs and writes a file of outputs.
It gives the voltage-driven deflection of a small beam, and diverges where the beam snaps down.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import openturns as ot
from openturns.viewer import View

import otttn

PROGRAM = """
import sys
for line in sys.stdin:
    voltage, gap, stiffness = map(float, line.split(","))
    deflection = 0.0
    for _ in range(1000):
        if deflection < gap:
            deflection = 0.01 * voltage**2 / stiffness / (gap - deflection) ** 2
    print(f"{line.strip()},{deflection if deflection < gap else 'nan'}")
"""

ot.RandomGenerator.SetSeed(0)
distribution = ot.JointDistribution([ot.Uniform(5, 11), ot.Uniform(1.8, 2.2), ot.LogNormal(0, 0.1)])
distribution.setDescription(["voltage", "gap", "stiffness"])
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


def opened():
    """All that a new process needs to carry on."""
    algorithm = otttn.HOPCAAlgorithm(None, distribution)
    algorithm.setJournal(folder / "study.sqlite")
    algorithm.setMaximumCallsNumber(60)
    return algorithm


# %%
# Each step starts afresh from the journal, as it would the next day. The file rounds the points.
while len(points := opened().ask(20)):
    np.savetxt(folder / "inputs.csv", points, "%.6g", ",")
    with open(folder / "inputs.csv") as inputs, open(folder / "outputs.csv", "w") as outputs:
        subprocess.run([sys.executable, "-c", PROGRAM], stdin=inputs, stdout=outputs, check=True)
    runs = np.loadtxt(folder / "outputs.csv", delimiter=",", ndmin=2)
    opened().tell(runs[:, :3], runs[:, 3])

# %%
# The result says how much of the distribution fails, and what it assumes there.
algorithm = opened()
with warnings.catch_warnings():
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    result = algorithm.getResult()
print(result)

# %%
# Few runs were spent where the program diverges.
graph = ot.Graph("The runs", "voltage", "gap")
graph.add(ot.Cloud(algorithm.getInputSample()[:, :2], "worked"))
graph.add(ot.Cloud(algorithm.getFailedSample()[:, :2], "failed"))
graph.setLegendPosition("upper left")
view = View(graph)
View.ShowAll()
scratch.cleanup()

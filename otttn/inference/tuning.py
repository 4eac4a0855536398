"""Every tuned number of the default learner and of the posterior.

The rest of that code holds no number but 0, 1, 2 and a half; a test sees to it. Errors are in units
of the output's deviation.
"""

# Shares of a fit's error. What is minor is barely resolved, and what is negligible no user would miss.
MINOR = 0.3
NEGLIGIBLE = 0.1
INVISIBLE = 0.02

# Ratios of two errors.
TIE = 1.03
PROGRESS = 0.85
MARGIN = 1.4
DOUBT = 5.0
FAR_BEHIND = 30.0

# No simulator is this exact, so without a tolerance the search ends here.
ENOUGH = 4e-9
FINEST = 2e-10
# A mean over fewer runs than this tells little, and a fit with fewer to spare is often luck.
FEW = 8
# The largest share of the runs that chosen coefficients may use up.
FULLEST = 0.67
# Runs are twins within this share of their mean distance. No slope, in deviations, explains a larger difference.
TWIN_REACH = 0.01
STEEPEST = 1000.0
# An output is gross if it is e to this power further out than the next, and that is so many times the usual gap.
GROSS_GAP = 4.0
GROSS_SURPRISE = 12.0
# The degrees that nearly every model has, and how a coefficient is first expected to fall with each.
LOW_DEGREE = 3
DECAY = 0.6

# Sizes. The limit on work counts arithmetic rather than time, so that results do not depend on the machine.
LARGEST_MATRIX = 1500
SMALL_MATRIX = 250
MOST_REFINED_RUNS = 20_000
MOST_CONDITIONED_RUNS = 1000
WAVES = 1020
MOST_VALUES = 12_000_000
MOST_WORK = 1e11
MOST_INPUTS_SEARCHED = 100
MOST_PROCESS_INPUTS = 2 * MOST_INPUTS_SEARCHED
MOST_TABULATED_INPUTS = 20
MOST_SEPARATE_OUTPUTS = 16
MOST_MEANS = 2 * MOST_SEPARATE_OUTPUTS
HIGHEST_DEGREE = 28
HIGHEST_RANK = 40
HIGHEST_COPIED_RANK = 36
COPY_SLICES = 4
MOST_AVERAGED = 10
ROUNDS = 50
IDLE_ROUNDS = 6
PATIENCE = 8

# Probes reach this far into each tail. A share of them is so many times wider than the law in all inputs.
DEEPEST_LEVEL = 3e-5
LAST_PROBES = 8000
WIDE_SHARE = 0.35
WIDENING = 1.7
# A squared score past which a run is remote, and the noise under which a fit's errors gather there.
BULK = 3.0
QUIET = 2e-3

# Gauss-Newton.
STEPS = 25
TRIES = 3
FIRST_DAMPING = 1e-3
DAMPING_FACTOR = 12.0
RELAXATION = 0.8
FASTEST_FALL = 100.0

# The prior on a network: a grid of log variances, the rates at which they fall along degrees, and the
# chances that a series ends, skips a degree or starts afresh.
LEVEL_STEP = 1.5
HIGHEST_LEVEL = 10.6
RATES = (0.4, 9.0, 6)
SPREAD_GROWTH = 0.2
DEATH = 0.06
GAP = 0.12
REVIVAL = 0.002
BROAD_SLOPE = 0.12
SPARSITIES = 4
ENVELOPE_POWER = 1.5

# Gaussian processes: the range and scatter of log parameters, and where their tuning starts and stops.
LOG_RANGE = (-30.0, 4.0)
LOG_SPREAD = 2.5
FIRST_LOG_DECAY = 1.5
FIRST_LOG_NUGGET = -5.5
EVALUATIONS = 70
STALL = 3e-3
MOST_PLAIN_DIRECTIONS = 3

# Warped processes: the scatter of the logarithm of an unknown factor, and of a bend where no logarithm sets it.
SCALE_SPREAD = 1.5
LEAST_BEND = 0.1
MOST_DIRECTIONS = 8
MOST_RIDGES = 4
PLANES = 3
# Their chains: steps, steps in which a heading is forgotten, the energy that one may err by for each run, draws kept.
CHAIN_STEPS = 330
CHAIN_MEMORY = 24
CHAIN_SLACK = 0.01
DRAWS = 12
# The random vectors that stand for the inverse of a covariance in their gradients.
TRACE_PROBES = FEW

# Scores: the power of the share of runs left free, and the share of a cusp's depth that a fit misses.
HANDICAP = 0.75
CUSP_MISS = 0.03
PLATEAU = 0.8

# Starts and moves.
SPARSE_SIZE = 17
STEPWISE_TERMS = 150
STEPWISE_PATIENCE = 12
FOLDS = 10
TERM_COST = 4.0
SCREENING_SCORE = 3.0
STAGES = 14
MOST_PURSUED = 3500
HYPERBOLIC_POWER = 0.5
DECIDING_FUNCTIONS = 3
LEAF_DECAYS = (0.75, 0.4, 0.15, 0.04)
MOST_KNOTS = 4
KNOT_COST = 7.0
KNOT_GRID = 24
TREE_MOVES = 600
# A small power, which narrows the range of the sizes that a guess at new terms is weighted by.
FLATTENING = 0.28

# The unseen: the share of an input's linear variance to expect in its square, and of the others' effects in its own.
CURVATURE = 0.06
POOLING = 0.3
UNSEEN_WIDTH = 3.0
# No design is blamed for an error under this.
LEAST_UNSEEN = 0.03

# The largest share of an error that is taken for noise.
WHITEST = 0.995

# These calibrate the posterior. tests/benchmarks/calibrate.py refits them, and its optimum is flat.
# The error of a search's winner: a factor and a power on its score, a power on how far its RMS residual
# exceeds the usual one, and a factor on its distance from its rivals.
OWN_FACTOR = 0.63
OPTIMISM = 0.14
PEAKING_POWER = 0.49
RIVAL_FACTOR = 0.82
# Factors on the deviations of unseen degrees and interactions. Smooth solvers would set the first to zero, but a
# function that hides between a grid's levels needs it.
UNSEEN_DEGREES = 0.25
UNSEEN_INTERACTIONS = 0.66
# The factor on the widths of intervals. The refit gives 1.2 on solvers, but kinks and fields need at least this.
INTERVAL_WIDTH = 1.55

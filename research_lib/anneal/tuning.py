"""The annealer's constants that were fitted by measurement. None of them affects correctness.

Each group says how to refit it. "refit NAME ... on FAMILY" stands for

    python benchmarks/refit.py NAME VALUE VALUE ... --on FAMILY

which solves generated problems of that family with each value, and prints the mean gap to the best
answer found. They were fitted on two AVX2 cores. Read each as `tuning.NAME`, so that it can be set.
"""

# Layout. Above this share of nonzero couplings, whole rows serve better than lists of neighbours.
# Lists of up to FEW_COUPLINGS stay in the cache, so they serve up to a higher share.
# Refit on medium-density, with values on both sides of each problem's share.
DENSE_SHARE = 0.03
DENSE_SHARE_IF_FEW = 0.08
FEW_COUPLINGS = 400_000

# Encoding. The side of the squares in which a dense matrix is made symmetric: a square and its
# mirror image must fit the cache. Refit on dense, by the column of seconds spent preparing.
SYMMETRY_TILE = 240

# The pilot's descents, and by how many typical rounding errors their minima must differ for a
# rounded encoding to be taken. Refit on penalty and partition: take the least that do no harm.
PILOT_REPLICAS = 4
PILOT_SWEEPS = 4
SPREAD_OVER_NOISE = 100

# The derived schedule: the share of flips out of a local minimum that each end would accept.
# Refit on all. Results change little within a factor of 1.5 (hot) or 5 (cold).
HOT_ACCEPTANCE = 0.16
COLD_ACCEPTANCE = 5e-5

# Seconds in a launch. Shorter ones are mostly overhead. Longer ones delay a stop, and a GPU that
# drives a display would time out. Refit on sparse, with --seconds 0.1.
SHORTEST_LAUNCH = 0.004
LONGEST_LAUNCH = 0.05

# Restarts: the sweeps of the first anneal, and the fewest tries that a small problem gets before
# anneals grow longer. Refit on dense and penalty.
FIRST_ANNEAL_SWEEPS = 32
FEWEST_TRIES = 16

# Recombination is tried from this many variables. It is kept if one partner gains this share of
# the spread among replicas: it gains 1 to 3 on plane lattices, and under 0.3 on random graphs and
# cubes. It then gets this share of the time, or one partner for so many sweeps. Refit on lattice.
RECOMBINE_FROM = 8192
RECOMBINING_GAIN = 0.6
RECOMBINING_SHARE = 1 / 8
SWEEPS_PER_PARTNER = 100
# What one partner costs, within a factor of two. To refit, time `recombine` on a small and a
# large lattice, and draw a line through the two.
PARTNER_SECONDS = 3e-4
PARTNER_SECONDS_PER_COUPLING = 4e-8

# Tempering. The ladder spans this part of the derived schedule: hotter, states are still random,
# and colder, they no longer move. Swaps come after enough proposals to pay for a launch.
# Refit on dense and sparse, with --tempering.
LADDER_FROM = 0.25
LADDER_TO = 0.75
PROPOSALS_BETWEEN_SWAPS = 2**15
MOST_SWEEPS_BETWEEN_SWAPS = 16

# The sparse CPU kernel. Once the replicas outgrow a core's share of the last cache, fewer lanes
# make a sweep several times as fast, and so does fetching this many edges ahead. Refit on huge.
CACHE_BYTES = 2**22
LOOK_AHEAD = 32

# Variables that a rank proposes between two broadcasts. To refit, change them here and compare
# the rates that benchmarks/tiled.py prints.
SHORTEST_STRETCH = 512
LONGEST_STRETCH = 8192
# Where three cut a tile. The last is short, as the next owner can only then begin to add its flips.
THREE_STRETCHES = 0, 0.4, 0.74, 1

# Constrained problems: the seconds of the first cycle, and the replicas of a run with `sweeps`.
FIRST_CYCLE_SECONDS = 0.01
REPEATABLE_REPLICAS = 4

# Tours. The cities to which a move may join each one, and the temperature at which a cycle starts,
# in the unit of kernels/tour.cl. To refit these and the next group, change them here and compare
# the gaps that benchmarks/constrained.py prints, over several seeds.
TOUR_NEIGHBOURS = 12
TOUR_HEAT = 10.0
# Pricing an asymmetric problem's cities takes cubic time. Refit by the seconds spent preparing.
MOST_PRICED_CITIES = 1000

# Quadratic assignment. An anneal's first and last temperatures, and how much hotter it may start
# where flows are uneven, in the units of kernels/assignment.cl.
SWAPS_HOT = 0.3
SWAPS_COLD = 0.13
SWAPS_HOTTER = 4.0
# Each child gets this many passes more than the last. Tabu search bars a place for up to this
# many swaps for each facility.
PASSES_PER_CHILD = 0.15
TABU_TENURE = 0.3

# Moves. Couplings are added up as whole rows above this share of nonzero ones, and looked up in a
# whole table up to this many variables, while it stays in the cache.
DENSE_SHARE_OF_MOVES = 0.15
LARGEST_TABLE = 2048

# A cycle runs between these shares of proposals that are accepted though clearly uphill. Once a
# style has set records, it runs from so many times the hottest of their temperatures to so many
# times under the coldest, but starts no nearer than HOT_OVER_COLD to the cold share's.
# Refit these and the next three groups by the gaps that benchmarks/constrained.py prints.
HOT_UPHILL_SHARE = 0.06
COLD_UPHILL_SHARE = 1e-4
HOT_OVER_RECORDS = 4
RECORDS_OVER_COLD = 1.5
HOT_OVER_COLD = 20

# Where only feasibility is sought, a broken constraint weighs 1 at first, and gains this share in
# each sweep.
CONFLICT_TEMPERATURES = (0.34, 0.22)
CONFLICT_RISE = 0.05

# Halfway through an anneal, a weight changes by this share in a sweep, or in a short anneal by
# enough to add up to the second figure. By the end, that has slowed to this share of its start.
SLOWEST_WEIGHT_CHANGE = 0.015
WEIGHT_CHANGE_PER_CYCLE = 15
LAST_WEIGHT_CHANGE = 0.2
# All weights rise while more constraints are broken than this times the root of the variables.
MOST_BROKEN = 2

# The shares of the budget after which two styles are left in the race, and then one.
RACE_NARROWS = 0.08
RACE_ENDS = 0.28

# The race. A turn is one launch, of up to so many seconds. Runs end by this share of the time
# limit, less a share of the time spent preparing, for gathering the states. Refit these and the
# next three groups on all, with --seconds 0.2 and 2.
TURN_SECONDS = 0.02
SHORTEST_TURN = 0.002
RUNS_END_BY = 0.985
GATHERING_SHARE = 0.25
# In sweeps: annealing's first run, and the shortest that is worth starting. Long runs double once
# they are so many to the time spent.
FIRST_RACE_SWEEPS = 64
SHORTEST_RUN = 8
RUNS_BEFORE_GROWTH = 16

# Annealing is alone for these seconds, and then for as long as so many of its sweeps take.
RACE_OPENS = 0.01
JOINS_AFTER_SWEEPS = {
    "recombination": 64,
    "annealing": 2000,
    "evolution": 2000,
    "tabu": 3000,
    "phases": 4000,
}

# Shares of the leader's time: for an entrant in its first run, and for one that keeps up. One that
# is far behind gets the least, or up to MOST_STALL times that while the leader gains nothing.
FIRST_RUN_WEIGHT = 0.33
FOLLOWER_WEIGHT = 0.3
LEAST_WEIGHT = 0.02
MOST_STALL = 4

# What a step costs, within a factor of three. They size first launches, until the clock knows
# better. To refit, divide a run's seconds by its sweeps and its size.
LAUNCH_SECONDS = 2e-4
SWEEP_SECONDS_PER_TERM = 1e-9
REDUCING_SECONDS_PER_TERM = 2.5e-7
CHILD_SECONDS_PER_TERM = 3e-8
PHASE_SECONDS_PER_EDGE = 3e-9
MOVE_SECONDS_PER_VARIABLE = 6e-10

# The replicas of a run with `sweeps`: of plain annealing where few serve, and of the other methods.
FEW_REPLICAS = 16
REPLICAS_WITH_SWEEPS = {"evolution": 16, "phases": 64, "recombination": 64, "tabu": 4}

# Reductions are made from this many variables, if this share can be removed at once.
FEWEST_TO_REDUCE = 64
SHARE_TO_REDUCE = 0.02

# A variable's temperature grows with this power of the total size of its couplings. Where there are
# fields, that is a second entrant, if the temperatures span this factor. Refit on hubs,
# sparse-qubo and independent-set.
SCALE_POWER = 0.9
UNEVEN = 3

# Recombination: the first population, its sweeps, the most bytes of a later one, and a child's
# parents (at most 8). A run is sized for the usual generations, and is given up if it would need
# too many to catch up. Refit on lattice, lattice-with-fields and large-lattice.
FIRST_POPULATION = 64
FIRST_POPULATION_SWEEPS = 64
POPULATION_BYTES = 2**24
PARENTS = 6
USUAL_GENERATIONS = 4
GENERATIONS_TO_CATCH_UP = 20

# Evolution. Members lie this share of the first distances apart. A child's anneal starts between
# these points of the schedule. Refit on spin-glass and wide-range.
NICHES = 16
NICHE_RADIUS = 0.45
FIRST_CHILD_SWEEPS = 256
CHILD_STARTS = (0.28, 0.52)
SHARE_OF_COPIES = 0.3
CHILDREN_BEFORE_RESTART = 500

# Phase dynamics: the first step, as a share of a full turn, and how many usual steps the heaviest
# edge may take. Refit on cube and lattice, with --algorithm phases.
FIRST_PHASE_SWEEPS = 256
FIRST_TURN = 25 / 360
HEAVIEST = 4

# Tabu search. A walk ends after so many moves with no gain, and tries up to so many pairs a move.
# After so many walks that fail, the next starts from a worse state. Refit on penalty.
FIRST_TABU_MOVES = 4096
TABU_PATIENCE = 120
TABU_PAIRS = 16
TABU_FAILURES = 100

# Searches of one launch. Each bound keeps the launch to about 15 ms: one in proposals, and one in
# the terms of a sweep. To refit, compare the parts "small" and "speed" of benchmarks/annealing.py.
MOST_SMALL_VARIABLES = 2048
MOST_SMALL_WORK = 2_000_000
FIRST_TRY_TERMS = 80_000
FIRST_TRY_SWEEPS = 496
FIRST_TRY_FROM_SECONDS = 0.1

# GPUs. These are modelled, not measured: on a slow card, the seconds that a group takes to wait for
# its work-items, and that one of those takes for a term. A watchdog waits 2 s or more.
GPU_WAIT_SECONDS = 2e-6
GPU_TERM_SECONDS = 2e-8
LONGEST_GPU_LAUNCH = 0.25
GPU_STATE_BYTES = 2**27  # of the default replicas, which the host must also hold

# With a checkpoint or other ranks: the least seconds between two looks at the best state, and
# between two exchanges, and what looking and saving may take: some seconds, and a share of all.
EXCHANGE_SECONDS = 0.1
FIRST_LOOKING_SECONDS = 0.5
LOOKING_SHARE = 0.03
# With `keep`: the share of the time limit that is left for the best states' neighbours.
NEIGHBOURS_SHARE = 0.1

# Sampling counts work in terms: a replica's variables and couplings, in one sweep. Two cores get
# through some 10**10 a second. Counting, and not timing, lets a seed repeat.
TERMS_IN_A_SAMPLING_LAUNCH = 2**28
TERMS_IN_A_BURN_IN = 2**36
TERMS_FOR_A_SWEEPS_UPKEEP = 2**19
FIRST_BURN_IN = 512  # sweeps

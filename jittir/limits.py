"""Hard limits on programs, and on the work that the compiler spends on them."""

MAX_DEPTH = 2000
"""Nodes on the longest path from a function to a leaf."""

MAX_TRACED_OPERATIONS = 20_000
"""Array operations in one jitted function. Those in a loop that stays a loop count once."""

MAX_NESTED_TEMPORARIES = 200
"""Temporaries that are all allocated around a whole scope. Each is a level of `MAX_DEPTH`."""

MAX_EVALUATED_INSTRUCTIONS = 2_000_000
"""Bytecode instructions in one trace. More would take too many seconds to evaluate."""

MAX_SYMBOLIC_TURNS = 12
"""Turns of an unrolled `while` that add guards or compute new sizes. Each slows every later proof."""

MAX_EVALUATED_DEPTH = 100
"""Python calls inside one another in a trace."""

MAX_SORTED_ELEMENTS = 49
"""Elements in a traced sort or median. A network for more takes too long to compile. A 7x7 window fits."""

MAX_RAGGED_PIECES = 48
"""Arrays of symbolic length that a kernel concatenates. numpy joins more, unless one kernel is required."""

MAX_LOADED_INDEX = 2**40
"""A 64-bit value of larger magnitude raises IndexError when it is used as an index or loop bound."""

MAX_SOURCE_CHARACTERS = 16 << 20
"""The length of a TVMScript text. Python itself allows 99 levels of indentation and 200 of brackets."""

MAX_STATEMENT_OPERATORS = 10_000
"""Operators and brackets in one statement. Python builds its syntax tree by recursing in C."""

MAX_RANK = 64
"""Axes of a buffer, as in numpy."""

MAX_ARGUMENTS = 1023
"""Parameters and symbolic sizes. ctypes passes 1024 arguments, and one is for the details of a failure."""

MAX_ARRAY_BYTES = 2**63 - 1

MAX_LANES = 4096

MAX_CONSTANT_BITS = 1024
"""An integer in a text. The largest float64, written out, just fits."""

MAX_PRODUCT_TERMS = 1024
"""Terms that multiplying two indices out may give, and factors in one of them."""

MAX_PARSE_WORK = 10_000_000
"""Terms, lanes and items that the parser may compute, since a short text can expand to a huge expression."""

PASS_WORK = 300_000
PASS_WORK_PER_NODE = 100
"""Nodes that one pass may build: a fixed number, plus a number for each node of its input."""

MAX_OPTIMIZED_BLOCK = 6000
"""Instructions without a branch. LLVM takes quadratic time to schedule them, so more are not optimised."""

# Budgets of single passes. Past one, a pass leaves the code as it is: correct, but perhaps slower.

MAX_MERGED_STORES = 6
"""Assignments to parts of one array that become one stage, which can be fused. More update its memory."""

MAX_UNROLLED_TURNS = 4
"""Turns of a Python loop that is unrolled without an attempt to keep it. Such turns fuse into one pass."""

MAX_FUSED_TURNS = 16
MAX_FUSED_STAGES = 500
"""A loop of this many turns, with this many stages in all, is unrolled if it assigns only whole arrays."""

MAX_BRANCHES = 400
MAX_NESTED_BRANCHES = 16
"""Tests in loops for which both sides are traced, in one function and inside each other."""

MAX_LOADED_ITEMS = 8
"""Integers of an array that `tolist()` lets the kernel load. A box has four."""

MAX_UNWRITTEN_BOXES = 32
"""Pieces into which stores may cut a buffer before the test whether they cover it gives up."""

MAX_FUSED_SITES = 256
"""Places that one stage may be inlined into."""

MAX_FUSED_REPEATS = 12
"""Inlined copies of one element under different guards. They multiply along a chain of assignments."""

MAX_INDEX_GROWTH = 1 << 20
"""How many times larger than its arrays fusion may make a dividend. This keeps it well within 64 bits."""

MAX_FUSED_DEPTH = 600
"""Depth of the expressions inlined into one another, which leaves later passes room under `MAX_DEPTH`."""

MAX_FUSED_INDEX_COMPLEXITY = 40
"""Choices, divisions and twice the guards at one inlined load. Proofs about more would take too long."""

MAX_UNROLLED_TERMS = 32
"""Terms of a reduction that is written out as one expression so that it can be fused. 5x5 fits."""

MAX_SPAN_TERMS = 16
"""Terms in one stage of a factored window."""

MAX_WINDOW_LOADS = 32
"""Loads that are traced back through their stages, to find out whether a reduction is over a window."""

MAX_JOINED_STAGES = 160
"""Stages in the steps of a time loop that are unrolled together."""

MAX_MIRRORED_ROWS = 256
"""How far from its usual rows a read at a border may be, for bounds inference to find a window around it."""

MAX_LOCAL_EXTENT = 1 << 16
"""The longest constant extent that may replace a symbolic one when a temporary shrinks to a tile."""

MAX_OFFSET_SUM_DEPTH = 24
"""Depth of the integer arithmetic around a loaded offset that is turned into an index."""

OFFSET_HEADROOM = 8
"""A loaded offset may use one part in so many of its type's range, so that a sum of a few cannot wrap."""

MAX_SPLITS = 8
"""Splits of one loop to remove divisions, counting those of the loops that it becomes."""

MAX_CUTS_AT_ONCE = 6
"""Cuts of one loop in one round. Each piece starts as a copy of the whole body."""

MAX_CUT_COMPLEXITY = 10
"""Choices, divisions and unordered cut points in the bounds of the pieces of one loop."""

MAX_BODIES = 16
"""About how many copies of its body a nest may grow into by partitioning, and again by unswitching."""

MAX_DEPENDENCE_PAIRS = 256
"""Pairs of accesses to one buffer that are tested for a dependence, each by a proof."""

MAX_DEPENDENCE_LOOPS = 24
"""Loops around an access. Each loop of a nest asks about all those inside it, which is quadratic."""

MAX_SUMMED_SIZES = 8
"""Terms of a sum of sizes that is written out in each access. A longer sum gets a name."""

MAX_VERSIONED_LOOPS = 40
"""Long loops of symbolic extent in a function. With more, none gets versions for short or for huge rows."""

MAX_CELLS = 64
"""Scalar stores that one iteration of a vectorized loop may be unrolled into. An 8x8 tile fits."""

MAX_STEP_CELLS = 512
"""Scalar stores in all the iterations that make up one vector step."""

MAX_CELL_DEPTH = 48
"""Depth of a statement into which the vectorizer substitutes lets, which can double its size each."""

MAX_MOVE_DEPTH = 24
"""Depth of a value that `hoist_layout` examines. No layout needs more, and each level can double the work."""

MAX_MOVE_CHAIN = 16
"""Layout stages that are composed into one. A round trip through a padded, blocked layout has six."""

MAX_PADDING_STEPS = 1000
"""Expressions that are evaluated to find what one cell of padding holds."""

MAX_PADDING_VALUES = 8
"""Different constants that are tracked for one cell of padding."""

MAX_PADDING_REGIONS = 16
"""Disjoint regions into which the padding of a buffer is cut."""

MAX_PADDING_ITERATIONS = 64
"""Iterations that a reduction may run on into padding: the most lanes that a vector has."""

MAX_BLEND_TERMS = 16
"""Overlapping tiles that a traced merge blends in one expression. More are added up in a loop."""

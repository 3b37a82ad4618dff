"""Hard limits on programs, and on the work that the compiler spends on them."""

MAX_DEPTH = 2000
"""Nodes on the longest path from a function to a leaf."""

MAX_TRACED_OPERATIONS = 1500
"""Array operations in one jitted function. Each one's result is a level of `MAX_DEPTH`."""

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
"""Terms, lanes and items that the parser computes: a short text can name a huge expression."""

PASS_WORK = 300_000
PASS_WORK_PER_NODE = 100
"""Nodes that one pass may build: so many, and so many more for each node that it is given."""

MAX_OPTIMIZED_BLOCK = 6000
"""Instructions without a branch. LLVM takes quadratic time to schedule them, so past this it does not."""

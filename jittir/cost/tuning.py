"""Every threshold at which the compiler switches between two ways to compute the same result.

Any positive values give correct code. Tests rely on that: they shrink the thresholds, so that small
arrays take the paths meant for huge ones. Facts about hardware are in `Machine`, and bounds on compile
time in `jittir.limits`.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tuning:
    """Costs are in the units of `cost/operations.py`, where a vector addition is 1."""

    long_run: int = 64
    """Iterations after which work that is done once before a loop no longer shows in its time."""

    # Short axes. The vectorizer can shuffle across an axis only if its extent is a short constant.
    short_axis: int = 16
    """Elements in a short axis, or in several together. So many bytes fill the narrowest vector."""
    channel_axis: int = 4
    """An axis this short is taken for channels, as in RGBA, wherever it stands in a shape."""
    channel_variant_elements: int = 1 << 14
    """A smaller array gains too little from constant channels to repay compiling a variant for them."""
    tile_variant_elements: int = 1 << 18
    """The same for other short axes, which gain less and come in more sizes."""

    # Fusion.
    max_recompute_cost: int = 20
    """What inlining a stage may add to an iteration of its reader: about a store and a load from memory."""
    cached_store_cost: int = 4
    """Of storing an element of a stage that strips keep in the cache, with its share of one more loop."""
    heavy_reuse: int = 64
    """Reads of each element from which a stage is stored, since it is small and so stays in the cache."""
    trivial_cost: int = 2
    """A stage this cheap is inlined even under heavy reuse: loading it would take as long."""
    reuse_worth_a_copy: int = 4
    """Reads of each element from which it pays to store a stage that only moves data, in simpler order."""
    max_unrolled_taps: int = 16
    """A longer side of a window stays a loop, since its weights would crowd the registers."""
    max_joined_reductions: int = 4
    """Results that one pass over an array accumulates. More would not stay in registers."""

    # Strips.
    strip_run_bytes: int = 512
    """A strip leaves each access a run of at least this length. Starting a shorter one takes too long."""
    rows_per_overlap: int = 16
    """Rows in a strip for each row that its neighbour computes too, which bounds the repeated work."""
    min_rolling_rows: int = 32
    """Rows in a strip of rolling rows, to repay allocating its scratch and filling the cache with it."""
    joined_steps: int = 4
    """Steps of a time loop in one pass over memory. More gain little, and each is compiled on its own."""
    max_joined_stages: int = 4
    """Stages that share one loop. With more, the pointers to their rows do not stay in registers."""

    # Temporaries.
    min_shared_bytes: int = 256
    """A smaller temporary may end up in registers, which sharing its storage would prevent."""
    max_unread_rows: int = 2
    """A stage is not trimmed to save only so many rows, such as those that a stride leaves at its end."""
    min_loop_local_elements: int = 8
    """A loop that allocates is not vectorized, so a temporary moves no further in once it is this small."""
    stack_bytes: int = 96 << 10
    """For all of a kernel's temporaries; the rest go to the heap. Even musl's 128 KiB threads have room."""

    # Indices and conditions.
    min_trips_to_name_offsets: int = 8
    """A shorter loop does not repay the range test on its offsets, nor the second copy of its code."""
    min_trips_to_split_at_offset: int = 17
    """A shorter loop at an unknown offset would be split into little but its two ragged ends."""
    max_uneven_period: int = 32
    """The divisor up to which `k * i // d` is split by d, so that vectors unroll the division away."""
    max_interleaved_rows: int = 32
    """A loop that interleaves up to so many rows is not cut. It is the largest usual block of channels."""

    # Loop order and transposes.
    prefetched_streams: int = 16
    """Sequences of addresses that a hardware prefetcher follows at once."""
    dense_run_bytes: int = 48
    """A run of this length uses most of a cache line, so reordering loops to lengthen it gains little."""
    band_rows: int = 128
    """A transpose keeps a cache line of so many input rows in use. Fewer shorten its runs of stores."""
    block_row_bytes: int = 256
    """Of each row of a band, in one block. A scratch block then fits the first cache."""
    min_prefetched_share: int = 5
    """A transpose prefetches once its output is one part in so many of the cache. Below, that only costs."""
    min_streamed_run_bytes: int = 512
    """A transpose streams only runs of stores this long. A shorter one is mostly its two ends."""
    always_cached_rows: int = 16
    """So many rows stay in the first cache at any stride, or cost too little to repay a copy."""
    conflicting_stride: int = 1024
    """Rows that are a multiple of so many bytes apart fall into four of the first cache's sets, or fewer."""
    narrow_row_bytes: int = 256
    """Shorter rows are used up in a few strips, before conflicts in the cache can cost much."""

    # Unroll-and-jam of stencils.
    jammed_rows: int = 4
    """Output rows computed together. A 3x3 stencil then loads half as much."""

    # Vectors.
    accumulators: int = 4
    """Vectors that a reduction updates side by side, to hide the four cycles that an addition takes."""
    extreme_block_bytes: int = 1024
    """`argmax` keeps the maximum of each such block of a row, and reads only the winning block again."""
    max_tile_vectors: int = 24
    """Vectors that one step of a loop may store. Beyond this, spills cost more than full vectors gain."""
    max_joined_chunks: int = 2
    """Shuffled 16-byte chunks in one vector. Joining more costs more than it saves in stores."""
    light_step_cost: int = 4
    """Up to this, the loop's own instructions show in its time, so each iteration takes two steps."""
    long_row_vectors: int = 8
    """A row of so many vectors repays the extra code at its ends that unrolling or aligning needs."""
    long_row_bytes: int = 2048
    """A shorter row is mostly its two ends, so it is not streamed, nor copied in the widest vectors."""
    compact_loop_ratio: int = 128
    """A loop with under one part in so many of the function's work is neither aligned nor streamed."""
    max_streamed_sparsity: int = 8
    """A loop streams only if it writes one part in so many of its buffer. A border is not worth the code."""
    optimize_straight_loops: bool = False
    """LLVM's optimiser adds about 40% to LLVM's time, and makes loops without branches no faster."""

    # Gathers.
    min_rows_for_a_plan: int = 4
    """Planning the permutes of a row takes about as long as gathering two rows element by element."""
    max_window_registers: int = 4
    """Registers that one group of lanes may pick from. Each is a load, and a permute or half of one."""
    max_window_ratio: int = 16
    """Elements in a window for each that is used. Beyond this, the time goes to fetching the input."""
    min_work_per_gather: int = 2
    """Arithmetic for each gathered value that repays inserting the values into a vector one by one."""

    # Threads.
    cycles_per_thread: int = 100_000
    """The least work that repays waking a thread, which takes tens of microseconds."""
    minor_loop_ratio: int = 16
    """A loop with under one part in so many of the function's work, such as a border, stays serial."""

    # Ctrl-C.
    cycles_between_polls: int = 1 << 23
    """A few milliseconds, so that a poll comes soon enough even if the estimate is 100 times too low."""
    cycles_to_count: int = 512
    """An inner loop whose iterations take this long counts its own work, since a single run may be long."""

    # Calls.
    release_gil_iterations: int = 1 << 15
    """A shorter call keeps the GIL, since winning it back from a busy thread takes milliseconds."""
    flipped_step_bytes: int = 32
    """A reversed axis with steps up to this gets a variant. Longer steps vectorize well enough without."""
    aligned_array_bytes: int = 4096
    """New arrays are aligned from this size on. Below it, aligning costs more than it saves."""
    bytes_per_call: int = 6000
    """Ragged arrays of up to this size on average are cheaper to join first than to give a call each."""

    blended_elements: int = 2048
    """A signal is blended in pieces of so many, whose sums fit the L1 cache."""

    def is_short(self, elements: int) -> bool:
        """Whether an axis of this extent, or several with this product, should be compiled as constants."""
        return elements <= self.short_axis

    def short_axis_variants(self, axis: int, rank: int) -> list[tuple[int, int]]:
        """When a symbolic axis gets a variant for its extent: the most extent, and the least array size.

        Any axis of several may be the channels, and the inner axes of three or more may be a tile.
        """
        channels = (self.channel_axis, self.channel_variant_elements)
        tiles = (self.short_axis, self.tile_variant_elements)
        return [channels, tiles] if axis > 0 and rank > 2 else [channels]

    @property
    def cycles_to_share(self) -> int:
        """The least work that is worth dividing between threads."""
        return 2 * self.cycles_per_thread


_current = Tuning()


def current_tuning() -> Tuning:
    """What new `Options` start with, and what code without options uses. Only tests replace it."""
    return _current

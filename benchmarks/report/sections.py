"""What the report says. Every figure comes from the run, and a section without data is left out."""

from statistics import geometric_mean, median

from benchmarks.report import plots
from benchmarks.report.cells import ABSENT, Cell, Section, Table, mean_cell, ratio_cell, time_cell
from benchmarks.report.runs import SYMBOLIC, TWO_THREADS, contenders
from jittir.harness.estimates import CONFIDENCE, RESOLUTION, median_interval
from jittir.harness.tables import conditions_text
from jittir.harness.trials import CONTROL, FULL, NOTHING, SWITCHES, TRIALS, label, without
from jittir.harness.units import change, duration, figure, size

METHOD = (
    "Every result is checked against plain Python before it is timed. The contenders of a row share their "
    "arrays and run in rounds, each in a shuffled order, on one pinned core unless threads vary. A sample "
    "follows two calls that warm the caches. Times are medians. A ratio is the median of the rounds' ratios, "
    f"and counts as a difference only if its whole {CONFIDENCE:.0%} confidence interval lies more than "
    f"{RESOLUTION:.0%} from 1. memcpy reads and writes as many bytes as the kernel. numpy, JAX, torch's "
    "softmax and the preprocessing peers allocate their results; the others fill a given array."
)
_AGAINST_PEERS = {
    "peers": ("Against the peers", "jittir is given the numpy source and no schedule."),
    "pipelines": (
        "Filters, windows and gathers",
        "jittir is given the numpy source and no schedule. A peer does the same job, up to rounding.",
    ),
    "preprocessing": (
        "Preprocessing for vision models",
        "Resize, pad, crop and normalize with OpenCV or Pillow, unedited and to the same bits. jittir does "
        "the whole job, in the kernel for any size, and the peer to beat does only the resize.",
    ),
    "loops": ("Loop kernels", "jittir is given TVMScript loops and no schedule."),
    "cache": ("Cache-resident sizes", "The size is that of the output."),
    "size": ("From the first cache to main memory", "A float32 pad by 3; the size is that of the output."),
    "chain": ("The pad, tile and crop chain", "By the number of elements."),
    "border": ("Share of border", "A float32 pad to 256x256, by the share of the output that is border."),
    "tiling": (
        "Tiles and batches",
        "A 4000x4000 float32 image in tiles of 256 with a halo of 16; ragged lists.",
    ),
    "layouts": ("Layout hoisting", "Four convolutions that each pack to and unpack from a blocked layout."),
    "calls": (
        "The cost of a call",
        "On 25 elements, with out=, and an eager pad. A Python frame is included.",
    ),
    "compile": ("Cold compile", "From a Python function to machine code, in a fresh process, imports aside."),
    "import": ("Import time", "In a fresh process that has imported numpy. LLVM loads on first use."),
}
_SWEEPS = ("size", "chain", "border")


def sections(run):
    peers, passes = [*run.tables.get("peers", []), *run.tables.get("pipelines", [])], run.tables.get("passes")
    found = [
        _summary(run),
        *([_partition_and_hoist(passes), _each_pass(passes)] if passes else []),
        *[_against_peers(name, run.tables[name]) for name in _AGAINST_PEERS if name in run.tables],
        peers and _pair("Static against symbolic shapes", "With dynamic=True.", peers, SYMBOLIC),
        _pair("One thread against two", "With threads=2.", run.tables.get("threads", []), TWO_THREADS),
        _losses(run),
        _others(run.others),
        Section(
            "Method", METHOD, [Table(["setting", "value"], [list(map(Cell, x)) for x in run.setting.items()])]
        ),
    ]
    return [section for section in found if section]


def _lead(heat):
    return heat.speedup("jittir", heat.fastest_peer())


def _summary(run):
    def ratios(table, contender, over=None, keep=lambda heat: True):
        heats = [heat for heat in run.tables.get(table, []) if keep(heat)]
        pairs = [(heat, heat.speedup(contender, over or heat.fastest_peer())) for heat in heats]
        return {heat.name: ratio.median for heat, ratio in pairs if ratio}

    def is_large(heat):
        return heat.fact("output_bytes") >= 4e6

    measures = {
        "Fastest peer's time over jittir's": ratios("peers", "jittir"),
        "jittir's time over memcpy's": ratios("peers", "memcpy", "jittir"),
        "Time with symbolic shapes over static": ratios("peers", "jittir", SYMBOLIC),
        "Fastest peer's time over jittir's, on filters and gathers": ratios("pipelines", "jittir"),
        "Symbolic shapes over static, on filters and gathers": ratios("pipelines", "jittir", SYMBOLIC),
        "Preprocessing as written over jittir": ratios("preprocessing", "jittir", "as written"),
        "Its resize alone over jittir's whole job": ratios("preprocessing", "jittir", "its resize alone"),
        "Fastest of numpy and numba over jittir, in the caches": ratios("cache", "jittir"),
        "One thread over two, outputs from 4 MB": ratios("threads", TWO_THREADS, "jittir", is_large),
        "One thread over two, every size": ratios("threads", TWO_THREADS, "jittir"),
        "JAX's compile time over jittir's": ratios("compile", "jittir", "JAX"),
    }
    rows = [
        [
            Cell(name),
            Cell(str(len(values))),
            Cell(figure(geometric_mean(values.values()))),
            *[Cell(f"{figure(values[at])} ({at})") for at in (f(values, key=values.get) for f in (min, max))],
        ]
        for name, values in measures.items()
        if values
    ]
    headings = ["ratio", "workloads", "geometric mean", "least", "greatest"]
    return rows and Section("Summary", "Each ratio is taken within one race.", [Table(headings, rows)])


def _effect(heat, contender, over):
    """Rows that have the same machine code share their samples."""
    if contender in heat.samples and heat.samples[contender] == heat.samples.get(over):
        return Cell("same code", "same")
    return ratio_cell(heat.speedup(contender, over))


def _partition_and_hoist(heats):
    names = [trial.name for trial in TRIALS if trial.llvm_opt and trial.baseline == NOTHING]
    tables = [
        Table(
            ["kernel", NOTHING, *names],
            [
                [
                    Cell(heat.name),
                    time_cell(heat.seconds(label(NOTHING, llvm_opt))),
                    *[_effect(heat, label(name, llvm_opt), label(NOTHING, llvm_opt)) for name in names],
                ]
                for heat in heats
            ],
            f"LLVM's optimiser {'on' if llvm_opt else 'off'}",
        )
        for llvm_opt in (True, False)
    ]
    text = "Against the same kernel with every pass off. All but the last column are scalar, unfused code."
    return Section("What partitioning and hoisting buy", text, tables, [plots.pass_effects(heats)])


def _each_pass(heats):
    rows = [
        [
            Cell(heat.name),
            Cell("x".join(map(str, heat.fact("shape")))),
            time_cell(heat.seconds(FULL)),
            *[_effect(heat, name, FULL) for name in (*map(without, SWITCHES), CONTROL)],
        ]
        for heat in heats
    ]
    overview = Table(["kernel", "input", FULL, *map(without, SWITCHES), "control"], rows)
    text = "A kernel that is slower without a pass needs it. The control is a second build of the same code."
    return Section("The full pipeline, less one pass", text, [overview, *map(_variants, heats)])


def _variants(heat):
    rows = []
    for name in (trial.label for trial in TRIALS if trial.label in heat.samples):
        time, facts, copy = (
            median_interval(heat.samples[name]),
            heat.facts[name],
            heat.speedup(name, "memcpy"),
        )
        texts = [
            name,
            duration(time.median),
            f"{duration(time.low)} to {duration(time.high)}",
            figure(facts["bytes"] / time.median / 1e9),
            f"{copy.median:.0%}" if copy else "-",
            duration(facts["compile_seconds"]),
            size(facts["code_bytes"]),
            str(facts["loop_bodies"]),
            conditions_text(facts["conditions_per_element"], facts["conditions_exact"]),
            "ran" if facts["llvm_ran"] else "did not run",
        ]
        rows.append(list(map(Cell, texts)))
    headings = ["variant", "median", "interval", "GB/s", "of memcpy", "compile", "code", "loop bodies"]
    return Table([*headings, "conditions an element", "LLVM's optimiser"], rows, heat.name, folded=True)


def _against_peers(name, heats):
    columns = contenders(heats)
    rows = []
    for heat in heats:
        best = min(
            (each for each in columns if each in heat.samples.keys() - {"memcpy"}),
            key=heat.seconds,
            default=None,
        )
        times = [time_cell(heat.seconds(contender), contender == best) for contender in columns]
        rows.append([Cell(heat.name), *times, ratio_cell(_lead(heat))])
    if name == "compile":
        times = [[heat.seconds(each) for heat in heats if each in heat.samples] for each in columns]
        rows.append([Cell("median"), *[time_cell(median(each)) for each in times], ABSENT])
    elif name in ("peers", "pipelines", "preprocessing", "loops", "cache"):
        leads = [mean_cell([heat.speedup("jittir", contender) for heat in heats]) for contender in columns]
        rows.append([Cell("over jittir, geometric mean"), *leads, mean_cell(map(_lead, heats))])
    figures = [plots.sweep(heats)] if name in _SWEEPS else []
    figures += [plots.over_memcpy(heats)] if name == "peers" and "memcpy" in columns else []
    return Section(*_AGAINST_PEERS[name], [Table(["", *columns, "against the fastest peer"], rows)], figures)


def _pair(title, text, heats, contender):
    ratios = [(heat, ratio) for heat in heats if (ratio := heat.speedup(contender, "jittir"))]
    rows = [
        [
            Cell(heat.name),
            time_cell(heat.seconds("jittir")),
            time_cell(heat.seconds(contender)),
            ratio_cell(ratio),
        ]
        for heat, ratio in ratios
    ]
    return rows and Section(title, text, [Table(["", "jittir", contender, "change"], rows)])


def _losses(run):
    rows = []

    def note(place, ratio, verdict, words):
        if ratio and ratio.verdict == verdict:
            rows.append([Cell(place), Cell(words.format(change(ratio)))])

    for heat in run.tables.get("passes", []):
        for trial in TRIALS:
            ratio = trial.baseline and heat.speedup(trial.label, label(trial.baseline, trial.llvm_opt))
            if trial.name != CONTROL:
                verdict = "faster" if trial.baseline == FULL else "slower"
                note(f"passes: {heat.name}", ratio, verdict, f"{trial.label}: {{}} than {trial.baseline}")
    for table in _AGAINST_PEERS:
        for heat in run.tables.get(table, []):
            note(f"{table}: {heat.name}", _lead(heat), "slower", f"{{}} than {heat.fastest_peer()}")
    for heat in run.tables.get("threads", []):
        note(f"threads: {heat.name}", heat.speedup(TWO_THREADS, "jittir"), "slower", "{} on two threads")
    text = "Every case in which a pass slows a kernel down or a peer wins, beyond the noise."
    return rows and Section("Where jittir loses", text, [Table(["case", "finding"], rows)])


def _others(groups):
    tables = []
    for group in groups:
        best = min(map(group.seconds, group.samples))
        rows = [
            [Cell(name), time_cell(seconds, seconds == best), Cell(f"{figure(seconds / best)}x")]
            for name, [seconds] in group.samples.items()
        ]
        tables.append(Table(["benchmark", "median", "over the fastest"], rows, group.name))
    return tables and Section(
        "Other benchmarks", "Each was timed alone, so small ratios mean little.", tables
    )

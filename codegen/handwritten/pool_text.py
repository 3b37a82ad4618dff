"""The LLVM IR of the thread pool. `pool.py` explains its design and fills in the $placeholders."""

from string import Template

POOL = Template("""\
target triple = "$triple"

; The state of one thread: its queue of chunks (the next in the low half, the end in the high half), and on
; another cache line a count of signals, whether it is asleep, a mutex and a condition variable.
%pool.Thread = type { i64, [120 x i8], i64, i64, [64 x i8], [64 x i8], [112 x i8] }

@pool.states = internal global [$max_threads x %pool.Thread] zeroinitializer, align 128
@pool.lock = internal global i32 0            ; the process that has a job running
@pool.owner = internal global i32 0           ; the process that started the workers
@pool.started = internal global i64 0         ; threads that exist, counting the caller
@pool.task = internal global ptr null
@pool.context = internal global ptr null
@pool.details = internal global ptr null
@pool.trips = internal global i64 0
@pool.chunks = internal global i64 0
@pool.threads = internal global i64 0
@pool.float_mode = internal global i64 0
@pool.failed = internal global i64 0          ; the lowest chunk that failed, or -1
@pool.code = internal global i32 0
@pool.unfinished = internal global i64 0, align 128

define $linkage i32 @$entry(ptr %task, ptr %context, i64 %trips, i64 %wanted, ptr %details,
                            ptr %poll, ptr %stop) #0 {
entry:
  %process = call i32 @system.process()
  %lock_holder = load atomic i32, ptr @pool.lock monotonic, align 4
  %busy = icmp eq i32 %lock_holder, %process
  br i1 %busy, label %run_serially, label %lock
lock:
  %exchange = cmpxchg ptr @pool.lock, i32 %lock_holder, i32 %process acquire monotonic
  %locked = extractvalue { i32, i1 } %exchange, 1
  br i1 %locked, label %publish, label %run_serially
run_serially:
  %whole = call i32 @pool.call(ptr %task, ptr %context, i64 0, i64 %trips, ptr %details)
  ret i32 %whole
publish:
  %useful = call i64 @llvm.umin.i64(i64 %wanted, i64 %trips)
  %allowed = call i64 @llvm.umin.i64(i64 %useful, i64 $max_threads)
  %threads = call i64 @pool.start_workers(i32 %process, i64 %allowed)
  %most = mul i64 %threads, $chunks_per_thread
  %chunks = call i64 @llvm.umin.i64(i64 %most, i64 %trips)
  store ptr %task, ptr @pool.task
  store ptr %context, ptr @pool.context
  store ptr %details, ptr @pool.details
  store i64 %trips, ptr @pool.trips
  store i64 %chunks, ptr @pool.chunks
  store i32 0, ptr @pool.code
  store atomic i64 -1, ptr @pool.failed monotonic, align 8
  store atomic i64 %threads, ptr @pool.threads release, align 8
  store atomic i64 %chunks, ptr @pool.unfinished monotonic, align 8
  %signals = getelementptr %pool.Thread, ptr @pool.states, i64 0, i32 2
  %seen = load atomic i64, ptr %signals acquire, align 8
  $save_float_mode
  $fence
  br label %fill_queue
fill_queue:
  %id = phi i64 [0, %publish], [%following, %fill_queue]
  %following = add i64 %id, 1
  %next = call i64 @pool.boundary(i64 %chunks, i64 %threads, i64 %id)
  %end = call i64 @pool.boundary(i64 %chunks, i64 %threads, i64 %following)
  %high = shl i64 %end, 32
  %range = or i64 %high, %next
  %queue = getelementptr %pool.Thread, ptr @pool.states, i64 %id
  store atomic i64 %range, ptr %queue release, align 8
  %all_filled = icmp eq i64 %following, %threads
  br i1 %all_filled, label %run, label %fill_queue
run:
  call void @pool.signal(i64 1)
  call void @pool.work(i64 0)
  call i64 @pool.wait(i64 0, i64 %seen, ptr %poll, ptr %stop)
  %code = load i32, ptr @pool.code
  store atomic i32 0, ptr @pool.lock release, align 4
  ret i32 %code
}

; Starts workers until there are that many threads or the system refuses. Returns how many to use.
define internal i64 @pool.start_workers(i32 %process, i64 %wanted) #0 {
entry:
  %owner = load i32, ptr @pool.owner
  %same_process = icmp eq i32 %owner, %process
  br i1 %same_process, label %test, label %reset
reset:
  %states_end = getelementptr %pool.Thread, ptr null, i64 $max_threads
  %bytes = ptrtoint ptr %states_end to i64
  call void @llvm.memset.p0.i64(ptr @pool.states, i8 0, i64 %bytes, i1 false)
  store i64 0, ptr @pool.started
  store i32 %process, ptr @pool.owner
  br label %test
test:
  %id = load i64, ptr @pool.started
  %enough = icmp uge i64 %id, %wanted
  br i1 %enough, label %done, label %init_thread
init_thread:
  %mutex = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 4
  %condition = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 5
  call void @system.prepare(ptr %mutex, ptr %condition)
  %is_caller = icmp eq i64 %id, 0
  br i1 %is_caller, label %count_thread, label %start
start:
  %argument = inttoptr i64 %id to ptr
  %started = call i1 @system.start(ptr @pool.worker, ptr %argument)
  br i1 %started, label %count_thread, label %done
count_thread:
  %more = add i64 %id, 1
  store i64 %more, ptr @pool.started
  br label %test
done:
  %threads = call i64 @llvm.umin.i64(i64 %id, i64 %wanted)
  ret i64 %threads
}

; Each worker wakes two more, so that the caller has to wake only one.
define internal ptr @pool.worker(ptr %argument) #0 {
entry:
  %id = ptrtoint ptr %argument to i64
  %left = shl i64 %id, 1
  %right = or i64 %left, 1
  br label %next_job
next_job:
  %seen = phi i64 [0, %entry], [%signals, %next_job]
  %signals = call i64 @pool.wait(i64 %id, i64 %seen, ptr null, ptr null)
  call void @pool.signal(i64 %left)
  call void @pool.signal(i64 %right)
  call void @pool.work(i64 %id)
  br label %next_job
}

; Runs the chunks in its own queue, then steals from the others. Whoever finishes the job signals the caller.
define internal void @pool.work(i64 %own) #0 {
entry:
  %threads = load atomic i64, ptr @pool.threads monotonic, align 8
  %takes_part = icmp ult i64 %own, %threads
  br i1 %takes_part, label %poll, label %done
poll:
  %visited = phi i64 [0, %entry], [%visited, %claim], [%visited, %run], [%further, %next_queue]
  %count = phi i64 [0, %entry], [%count, %claim], [%counted, %run], [%count, %next_queue]
  %position = add i64 %own, %visited
  %id = urem i64 %position, %threads
  %queue = getelementptr %pool.Thread, ptr @pool.states, i64 %id
  %range = load atomic i64, ptr %queue monotonic, align 8
  %next = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %empty = icmp eq i64 %next, %end
  br i1 %empty, label %next_queue, label %claim
claim:
  %is_own = icmp eq i64 %visited, 0
  %last = sub i64 %end, 1
  %chunk = select i1 %is_own, i64 %next, i64 %last
  %change = select i1 %is_own, i64 1, i64 -4294967296
  %rest = add i64 %range, %change
  %exchange = cmpxchg ptr %queue, i64 %range, i64 %rest acquire monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %run, label %poll
run:
  $use_float_mode
  call void @pool.run_chunk(i64 %chunk)
  %counted = add i64 %count, 1
  br label %poll
next_queue:
  %further = add i64 %visited, 1
  %exhausted = icmp eq i64 %further, %threads
  br i1 %exhausted, label %drained, label %poll
drained:
  %idle = icmp eq i64 %count, 0
  br i1 %idle, label %done, label %report
report:
  $fence
  %before = atomicrmw sub ptr @pool.unfinished, i64 %count acq_rel
  %finished = icmp eq i64 %before, %count
  br i1 %finished, label %wake_caller, label %done
wake_caller:
  call void @pool.signal(i64 0)
  br label %done
done:
  ret void
}

; Chunks before a failed one still run, so the error reported is the one that a single thread would meet.
define internal void @pool.run_chunk(i64 %chunk) #0 {
entry:
  %own_details = alloca $details
  %failed = load atomic i64, ptr @pool.failed monotonic, align 8
  %needed = icmp ult i64 %chunk, %failed
  br i1 %needed, label %run, label %done
run:
  %task = load ptr, ptr @pool.task
  %context = load ptr, ptr @pool.context
  %trips = load i64, ptr @pool.trips
  %chunks = load i64, ptr @pool.chunks
  %following = add i64 %chunk, 1
  %first = call i64 @pool.boundary(i64 %trips, i64 %chunks, i64 %chunk)
  %last = call i64 @pool.boundary(i64 %trips, i64 %chunks, i64 %following)
  %code = call i32 @pool.call(ptr %task, ptr %context, i64 %first, i64 %last, ptr %own_details)
  %passed = icmp eq i32 %code, 0
  br i1 %passed, label %done, label %compare
compare:
  %mutex = getelementptr %pool.Thread, ptr @pool.states, i64 0, i32 4
  call void @system.lock(ptr %mutex)
  %lowest = atomicrmw umin ptr @pool.failed, i64 %chunk monotonic
  %is_lowest = icmp ult i64 %chunk, %lowest
  br i1 %is_lowest, label %record, label %unlock
record:
  %details = load ptr, ptr @pool.details
  %values = load $details, ptr %own_details
  store $details %values, ptr %details
  store i32 %code, ptr @pool.code
  br label %unlock
unlock:
  call void @system.unlock(ptr %mutex)
  br label %done
done:
  ret void
}

define internal i32 @pool.call(ptr %task, ptr %context, i64 %first, i64 %last, ptr %details) #0 {
  $load_pointers
  %code = call i32 %task(i64 %first, i64 %last, ptr %details, ptr %context, $pointers)
  ret i32 %code
}

; Where a part begins when a total is cut into parts that differ by at most one.
define internal i64 @pool.boundary(i64 %total, i64 %parts, i64 %part) #0 {
  %size = udiv i64 %total, %parts
  %spare = urem i64 %total, %parts
  %even = mul i64 %size, %part
  %extra = call i64 @llvm.umin.i64(i64 %part, i64 %spare)
  %start = add i64 %even, %extra
  ret i64 %start
}

; Wakes a thread, unless it has no part in this job.
define internal void @pool.signal(i64 %id) #0 {
entry:
  %threads = load atomic i64, ptr @pool.threads acquire, align 8
  %takes_part = icmp ult i64 %id, %threads
  br i1 %takes_part, label %count, label %done
count:
  %signals = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 2
  %sleeping = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 3
  atomicrmw add ptr %signals, i64 1 seq_cst
  %sleeps = load atomic i64, ptr %sleeping seq_cst, align 8
  %awake = icmp eq i64 %sleeps, 0
  br i1 %awake, label %done, label %wake
wake:
  %mutex = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 4
  %condition = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 5
  call void @system.lock(ptr %mutex)
  call void @system.unlock(ptr %mutex)
  call void @system.wake(ptr %condition)
  br label %done
done:
  ret void
}

; Spins and then sleeps until the count of signals is no longer the one seen. Returns the new count.
; Given a function, it sleeps in short spells and calls that between them.
define internal i64 @pool.wait(i64 %id, i64 %seen, ptr %function, ptr %argument) #0 {
entry:
  %signals = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 2
  %sleeping = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 3
  %mutex = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 4
  %condition = getelementptr %pool.Thread, ptr @pool.states, i64 %id, i32 5
  %start = call i64 @system.nanoseconds()
  br label %poll
poll:
  %current = load atomic i64, ptr %signals acquire, align 8
  %unchanged = icmp eq i64 %current, %seen
  br i1 %unchanged, label %spin, label %signalled
signalled:
  ret i64 %current
spin:
  $pause
  %now = call i64 @system.nanoseconds()
  %spent = sub i64 %now, %start
  %may_spin = icmp ult i64 %spent, $spin_nanoseconds
  br i1 %may_spin, label %poll, label %yield
yield:                                        ; The thread that is waited for may need this very CPU.
  call void @system.yield()
  %may_yield = icmp ult i64 %spent, $awake_nanoseconds
  br i1 %may_yield, label %poll, label %prepare_to_sleep
prepare_to_sleep:
  call void @system.lock(ptr %mutex)
  store atomic i64 1, ptr %sleeping seq_cst, align 8
  br label %check
check:
  %latest = load atomic i64, ptr %signals seq_cst, align 8
  %same = icmp eq i64 %latest, %seen
  br i1 %same, label %choose, label %woken
choose:
  %is_free = icmp eq ptr %function, null
  br i1 %is_free, label %sleep, label %nap
sleep:
  call void @system.sleep(ptr %condition, ptr %mutex)
  br label %check
nap:
  call void @system.sleep_at_most(ptr %condition, ptr %mutex, i64 $nap_nanoseconds)
  call void @system.unlock(ptr %mutex)
  call void %function(ptr %argument)
  br label %prepare_to_sleep
woken:
  store atomic i64 0, ptr %sleeping monotonic, align 8
  call void @system.unlock(ptr %mutex)
  ret i64 %latest
}

declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
$declarations
$system
$attributes
""")

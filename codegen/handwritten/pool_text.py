"""The code of the thread pool. `pool` describes it and fills in the blanks."""

from string import Template

POOL = Template("""\
target triple = "$triple"

; A seat: the chunks left (next in the low half, end in the high), and on another cache line a count of
; signals, whether its thread sleeps, a mutex and a condition variable.
%pool.Seat = type { i64, [120 x i8], i64, i64, [64 x i8], [64 x i8], [112 x i8] }

@pool.seats = internal global [$seats x %pool.Seat] zeroinitializer, align 128
@pool.holder = internal global i32 0          ; the process that has a job running
@pool.home = internal global i32 0            ; the process in which the seats were made
@pool.seated = internal global i64 0          ; threads that exist, counting the caller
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

define $linkage i32 @$entry(ptr %task, ptr %context, i64 %trips, i64 %wanted, ptr %details) #0 {
entry:
  %process = call i32 @getpid()
  %holder = load atomic i32, ptr @pool.holder monotonic, align 4
  %busy = icmp eq i32 %holder, %process
  br i1 %busy, label %alone, label %lock
lock:
  %exchange = cmpxchg ptr @pool.holder, i32 %holder, i32 %process acquire monotonic
  %locked = extractvalue { i32, i1 } %exchange, 1
  br i1 %locked, label %publish, label %alone
alone:
  %whole = call i32 @pool.call(ptr %task, ptr %context, i64 0, i64 %trips, ptr %details)
  ret i32 %whole
publish:
  %useful = call i64 @llvm.umin.i64(i64 %wanted, i64 %trips)
  %allowed = call i64 @llvm.umin.i64(i64 %useful, i64 $seats)
  %threads = call i64 @pool.hire(i32 %process, i64 %allowed)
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
  %signals = getelementptr %pool.Seat, ptr @pool.seats, i64 0, i32 2
  %seen = load atomic i64, ptr %signals acquire, align 8
  $save_float_mode
  $fence
  br label %deal
deal:
  %seat = phi i64 [0, %publish], [%following, %deal]
  %following = add i64 %seat, 1
  %next = call i64 @pool.boundary(i64 %chunks, i64 %threads, i64 %seat)
  %end = call i64 @pool.boundary(i64 %chunks, i64 %threads, i64 %following)
  %high = shl i64 %end, 32
  %share = or i64 %high, %next
  %left = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat
  store atomic i64 %share, ptr %left release, align 8
  %dealt = icmp eq i64 %following, %threads
  br i1 %dealt, label %run, label %deal
run:
  call void @pool.signal(i64 1)
  call void @pool.work(i64 0)
  call i64 @pool.wait(i64 0, i64 %seen)
  %code = load i32, ptr @pool.code
  store atomic i32 0, ptr @pool.holder release, align 4
  ret i32 %code
}

; Starts workers until there are that many threads or the system refuses. Returns how many to use.
define internal i64 @pool.hire(i32 %process, i64 %wanted) #0 {
entry:
  %attributes = alloca [128 x i8], align 16
  %thread = alloca ptr
  %home = load i32, ptr @pool.home
  %at_home = icmp eq i32 %home, %process
  br i1 %at_home, label %test, label %reset
reset:
  %beyond = getelementptr %pool.Seat, ptr null, i64 $seats
  %bytes = ptrtoint ptr %beyond to i64
  call void @llvm.memset.p0.i64(ptr @pool.seats, i8 0, i64 %bytes, i1 false)
  store i64 0, ptr @pool.seated
  store i32 %process, ptr @pool.home
  br label %test
test:
  %seat = load i64, ptr @pool.seated
  %enough = icmp uge i64 %seat, %wanted
  br i1 %enough, label %done, label %furnish
furnish:
  %mutex = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 4
  %condition = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 5
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %is_caller = icmp eq i64 %seat, 0
  br i1 %is_caller, label %seated, label %start
start:
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $stack_bytes)
  %argument = inttoptr i64 %seat to ptr
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr @pool.worker, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %seated, label %done
seated:
  %more = add i64 %seat, 1
  store i64 %more, ptr @pool.seated
  br label %test
done:
  %threads = call i64 @llvm.umin.i64(i64 %seat, i64 %wanted)
  ret i64 %threads
}

; Each worker wakes two more, so that the caller pays for one alone.
define internal ptr @pool.worker(ptr %argument) #0 {
entry:
  %seat = ptrtoint ptr %argument to i64
  %left = shl i64 %seat, 1
  %right = or i64 %left, 1
  br label %serve
serve:
  %seen = phi i64 [0, %entry], [%signals, %serve]
  %signals = call i64 @pool.wait(i64 %seat, i64 %seen)
  call void @pool.signal(i64 %left)
  call void @pool.signal(i64 %right)
  call void @pool.work(i64 %seat)
  br label %serve
}

; Runs the chunks of this seat, then those of the others. Whoever finishes the job signals the caller.
define internal void @pool.work(i64 %own) #0 {
entry:
  %threads = load atomic i64, ptr @pool.threads monotonic, align 8
  %invited = icmp ult i64 %own, %threads
  br i1 %invited, label %look, label %done
look:
  %visited = phi i64 [0, %entry], [%visited, %claim], [%visited, %run], [%further, %move_on]
  %count = phi i64 [0, %entry], [%count, %claim], [%counted, %run], [%count, %move_on]
  %position = add i64 %own, %visited
  %seat = urem i64 %position, %threads
  %left = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat
  %share = load atomic i64, ptr %left monotonic, align 8
  %next = and i64 %share, 4294967295
  %end = lshr i64 %share, 32
  %empty = icmp eq i64 %next, %end
  br i1 %empty, label %move_on, label %claim
claim:
  %is_own = icmp eq i64 %visited, 0
  %last = sub i64 %end, 1
  %chunk = select i1 %is_own, i64 %next, i64 %last
  %change = select i1 %is_own, i64 1, i64 -4294967296
  %rest = add i64 %share, %change
  %exchange = cmpxchg ptr %left, i64 %share, i64 %rest acquire monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %run, label %look
run:
  $use_float_mode
  call void @pool.run_chunk(i64 %chunk)
  %counted = add i64 %count, 1
  br label %look
move_on:
  %further = add i64 %visited, 1
  %exhausted = icmp eq i64 %further, %threads
  br i1 %exhausted, label %tally, label %look
tally:
  %idle = icmp eq i64 %count, 0
  br i1 %idle, label %done, label %report
report:
  $fence
  %before = atomicrmw sub ptr @pool.unfinished, i64 %count acq_rel
  %finished = icmp eq i64 %before, %count
  br i1 %finished, label %announce, label %done
announce:
  call void @pool.signal(i64 0)
  br label %done
done:
  ret void
}

; Chunks before a failure still run, so the one reported is the one that a single thread would meet.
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
  %mutex = getelementptr %pool.Seat, ptr @pool.seats, i64 0, i32 4
  call i32 @pthread_mutex_lock(ptr %mutex)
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
  call i32 @pthread_mutex_unlock(ptr %mutex)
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

; Does nothing for a seat that has no part in the job.
define internal void @pool.signal(i64 %seat) #0 {
entry:
  %threads = load atomic i64, ptr @pool.threads acquire, align 8
  %invited = icmp ult i64 %seat, %threads
  br i1 %invited, label %count, label %done
count:
  %signals = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 2
  %sleeping = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 3
  atomicrmw add ptr %signals, i64 1 seq_cst
  %sleeps = load atomic i64, ptr %sleeping seq_cst, align 8
  %awake = icmp eq i64 %sleeps, 0
  br i1 %awake, label %done, label %wake
wake:
  %mutex = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 4
  %condition = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 5
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %done
done:
  ret void
}

; Spins and then sleeps until the count of signals is no longer the one seen. Returns the new count.
define internal i64 @pool.wait(i64 %seat, i64 %seen) #0 {
entry:
  %signals = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 2
  %sleeping = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 3
  %mutex = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 4
  %condition = getelementptr %pool.Seat, ptr @pool.seats, i64 %seat, i32 5
  %start = call i64 @pool.nanoseconds()
  br label %look
look:
  %current = load atomic i64, ptr %signals acquire, align 8
  %unchanged = icmp eq i64 %current, %seen
  br i1 %unchanged, label %spin, label %signalled
signalled:
  ret i64 %current
spin:
  $pause
  %now = call i64 @pool.nanoseconds()
  %spent = sub i64 %now, %start
  %eager = icmp ult i64 %spent, $spin_nanoseconds
  br i1 %eager, label %look, label %give_way
give_way:                                     ; The thread that is waited for may need this very CPU.
  call i32 @sched_yield()
  %patient = icmp ult i64 %spent, $awake_nanoseconds
  br i1 %patient, label %look, label %lie_down
lie_down:
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %sleeping seq_cst, align 8
  br label %check
check:
  %latest = load atomic i64, ptr %signals seq_cst, align 8
  %same = icmp eq i64 %latest, %seen
  br i1 %same, label %sleep, label %get_up
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %check
get_up:
  store atomic i64 0, ptr %sleeping monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret i64 %latest
}

; The one clock whose number is the same on every system. If it is set, a spin just ends early.
define internal i64 @pool.nanoseconds() #0 {
  %time = alloca { i64, i64 }
  call i32 @clock_gettime(i32 0, ptr %time)
  %fields = load { i64, i64 }, ptr %time
  %seconds = extractvalue { i64, i64 } %fields, 0
  %fraction = extractvalue { i64, i64 } %fields, 1
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}

declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
$declarations

; Nothing here is hot, and unoptimised code is much quicker to emit.
attributes #0 = { nounwind noinline optnone }
""")

"""The devices of a run, and how its jobs share them.

With --device auto the CPU begins alone. A GPU is started beside it once a forecast finds enough work left, and joins
when it is ready. Until then a job sees no GPU, and never waits for one. From then on the GPU takes the next rows,
unless it is behind, the CPU has cores to spare, and the job has no step over the whole dataset.
"""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.devices import choose, forecast
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu, FetchingCpu
from seqtool.options.run import RunOptions
from seqtool.runtime.resources import Resources

if TYPE_CHECKING:
    from seqtool.devices.offload import Offload

# A GPU's start lets go of the GIL hundreds of times, and whatever the CPU begins meanwhile holds up its first rows.
THREADS_WHILE_STARTING = 6
# A start that takes longer waits for the driver or the disk, and the threads may as well go on.
STARTING_SECONDS = 0.5
# With so many batches being decoded at once, or encoded, it is the GPU that sets the pace.
PILED_UP = 4
# The first batches pile up on any GPU, while its kernels are loaded and buffers are pinned. With 10, the CPU took up to
# 30% of a job from an H200 that kept up with its disk.
WARMING_BATCHES = 25


class Usage(NamedTuple):
    """The devices that took part in some work, as a report gives them."""

    device: str = Cpu.name  # the GPU, if there was one
    device_description: str = Cpu.description
    device_bytes: dict[str, int] = {}  # noqa: RUF012  # that each has decoded, computed on and encoded

    def plus(self, other: "Usage") -> "Usage":
        gpus = [usage for usage in (self, other) if usage.device != Cpu.name] or [self]
        descriptions = dict.fromkeys(part for usage in gpus for part in usage.device_description.split(" and "))
        device_bytes = Counter(self.device_bytes) + Counter(other.device_bytes)
        return Usage(max(usage.device for usage in gpus), " and ".join(descriptions), dict(device_bytes))


class RunDevices:
    """The CPU and at most one GPU, for all the jobs of a runner."""

    def __init__(self, options: RunOptions, resources: Resources) -> None:
        self.options = options
        self.resources = resources
        self.cpu = Cpu(resources.buffers)
        self.requires_gpu = options.device.startswith("cuda")
        self.may_be_joined = options.device == "auto" and choose.has_driver()
        # The GPU that work may go to: a required one even while it starts, and any other once it has joined.
        self.gpu: Future[Device] | None = None
        self.running_jobs: set[JobDevices] = set()
        self.jobs_on_gpu: set[JobDevices] = set()
        self.turn_ended = threading.Condition()
        self._started: Future[Device] | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        self._bytes: Counter[str] = Counter()
        self._on_gpu: Counter[str | None] = Counter()  # the batches in progress, by their codec work
        self._done_on_gpu: Counter[str | None] = Counter()
        self._cpu_seconds = 0.0
        if self.requires_gpu:
            self.gpu = self._started = choose.start_gpu(options.device, options.device_memory)

    @property
    def is_undecided(self) -> bool:
        return self.may_be_joined and self._started is None

    @property
    def shares_work(self) -> bool:
        """Whether the CPU goes on beside a GPU that has joined. A few cores are all needed to feed it."""
        return self.may_be_joined and self.resources.threads > forecast.FEEDING_CORES

    @property
    def gpu_is_behind(self) -> bool:
        # Several jobs have twice as many batches in flight as one.
        most = PILED_UP * min(2, self.resources.jobs)
        piles = (work for work, count in self._on_gpu.copy().items() if count >= most)
        return any(self._done_on_gpu[work] >= WARMING_BATCHES for work in piles)

    def most_in_flight(self, usual: int) -> int:
        """Return how many items a map on the CPU may have. While a GPU may come, few wait that it could take."""
        if not self.may_be_joined or (self._started is not None and self._started.done() and self.gpu is None):
            return usual
        if self.resources.throttle.is_on:
            usual = self._threads_while_starting
        return max(2, min(usual, 2 * usual // max(1, len(self.running_jobs))))

    @property
    def _threads_while_starting(self) -> int:
        return max(1, min(THREADS_WHILE_STARTING, self.resources.threads // 2))

    def device(self) -> Device:
        """Return the GPU if there is one, and else the CPU. Only a required GPU is waited for."""
        return self.cpu if self.gpu is None else self.gpu.result()

    def describe(self) -> str:
        joining = ", and a GPU if the run turns out long enough" if self.is_undecided else ""
        return self.device().description + joining

    def watch(self, total: float | None, is_metered: bool = True) -> Callable[[float, float], None]:
        """Begin a pass, and return what hears `Forecast.advance`. Unless it `is_metered`, all its work counts."""
        clock = (lambda: self._cpu_seconds) if is_metered else time.process_time
        own = forecast.Forecast(total, self.resources.threads, clock)

        def advance(amount: float, later_passes: float) -> None:
            if self.is_undecided:
                with self._lock:
                    is_worth = own.advance(amount, later_passes)
                if is_worth:
                    self.invite_gpu()

        return advance

    def invite_gpu(self) -> None:
        """Start a GPU beside the CPU, unless that is done or ruled out."""
        with self._lock:
            if not self.is_undecided or self._is_closed:
                return
            started = self._started = choose.start_gpu("cuda", self.options.device_memory, fallback=self.cpu)
            self.resources.throttle.limit(self._threads_while_starting, STARTING_SECONDS)

        def join(started: Future[Device]) -> None:
            if not started.exception() and started.result() is not self.cpu:
                self.gpu = started
            self.resources.throttle.limit(0, 0)

        started.add_done_callback(join)

    @contextlib.contextmanager
    def metered(self, device: Device, nbytes: int, codec_work: str | None) -> Iterator[None]:
        batches = int(codec_work is not None and device.name != Cpu.name)
        with self._lock:
            self._on_gpu[codec_work] += batches
        began = time.thread_time()
        try:
            yield
        finally:
            with self._lock:
                self._on_gpu[codec_work] -= batches
        with self._lock:
            self._done_on_gpu[codec_work] += batches
            self._bytes[device.name] += nbytes
            self._cpu_seconds += time.thread_time() - began

    def take_usage(self) -> Usage:
        """Return the work since the last call, so that the reports of jobs which overlap add up to the run's."""
        device = self.device()
        with self._lock:
            device_bytes, self._bytes = dict(self._bytes), Counter()
        return Usage(device.name, device.description, device_bytes)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.resources.throttle.limit(0, 0)
        if self._started is not None and self.options.device_memory is not None:
            self._started.add_done_callback(lambda gpu: None if gpu.exception() else gpu.result().limit_memory(None))


class JobDevices:
    """One job's view of the run's devices. Once it has a GPU, it keeps it."""

    def __init__(self, run: RunDevices, may_use_gpu: bool, may_share: bool = True) -> None:
        self.run = run
        self.shares_work = may_share and run.shares_work
        self.may_use_gpu = may_use_gpu and (run.requires_gpu or run.may_be_joined)
        self._offload: Offload | None = None
        self._size: int | None = 0  # of its input, while it takes turns

    @property
    def offload(self) -> "Offload | None":
        if self._offload is None:
            self._join(waits=False)
        return self._offload

    def without_gpu(self) -> "JobDevices":
        return JobDevices(self.run, may_use_gpu=False)

    def device(self) -> Device:
        return self.run.device() if self.run.requires_gpu or self.offload is not None else self.run.cpu

    def fallback(self) -> Device | None:
        """Return the device for work that does not fit the GPU. One that --device names has none."""
        if self.run.requires_gpu or self._offload is None:
            return None
        return FetchingCpu(self.run.resources.buffers, self._offload.get)

    @contextlib.contextmanager
    def taking_turns(self, size: int | None) -> Iterator[None]:
        """Limit how many jobs use the GPU at once, but for small ones. The job must not wait for another meanwhile."""
        self._size = size
        self.run.running_jobs.add(self)
        try:
            self.await_turn()
            yield
        finally:
            with self.run.turn_ended:
                self._size = 0
                self.run.running_jobs.discard(self)
                self.run.jobs_on_gpu.discard(self)
                self.run.turn_ended.notify_all()

    def await_turn(self) -> None:
        """Wait for the job's turn on the GPU, if there is one by now."""
        if self._offload is None:
            self._join(waits=True)

    def _join(self, waits: bool) -> None:
        run, resources = self.run, self.run.resources
        if run.gpu is None or not self.may_use_gpu:
            return
        from seqtool.devices import offload

        def needs_turn() -> bool:
            return self._offload is None and (self._size is None or self._size >= offload.SMALLEST_BATCH)

        with run.turn_ended:
            while needs_turn() and len(run.jobs_on_gpu) >= offload.JOBS:
                if not waits:
                    return
                run.turn_ended.wait()
            if needs_turn():
                run.jobs_on_gpu.add(self)
            limits = (resources.window_bytes, run.options.device_memory, run.options.trust_input)
            self._offload = offload.Offload.among(resources.jobs, run.gpu, *limits)


class Dealer:
    """Says for each chunk of a stream, in order, whether the job's GPU takes it.

    What the CPU has begun, it also finishes, since sending that after all would hold up the GPU's own batches. A longer
    run of host chunks than the CPU's share can be comes from a source or a step that is always on the host.
    """

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._host_bytes = 0

    def goes_to_gpu(self, chunk: Chunk) -> bool:
        resources = self._resources
        if resources.devices is None or resources.offload is None:
            return False
        if chunk.is_on_device or not resources.devices.shares_work:
            self._host_bytes = 0
            return True
        self._host_bytes += chunk.nbytes
        return self._host_bytes > resources.cpu_share_bytes and not resources.gpu_is_behind

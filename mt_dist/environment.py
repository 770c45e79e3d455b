"""The process environment: launcher variables, usable cores and the cache directory."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")
LAUNCHER_VARIABLES = ("ACCELERATE_MIXED_PRECISION", "TORCHELASTIC_RUN_ID")  # accelerate, torchrun
PARALLELISM_PLUGINS = ("DeepSpeed", "FSDP", "Megatron_LM", "parallelism_config")


@dataclass(frozen=True)
class RankEnvironment:
    """What `accelerate launch` tells a process. Available before the process group exists."""

    rank: int
    world_size: int
    local_rank: int
    local_world_size: int
    has_rendezvous: bool  # true under a multi-GPU launcher config, even for one process
    max_restarts: int
    force_cpu: bool
    mixed_precision: str | None  # None if the process was not started by the launcher
    parallelism_plugin: str | None  # one of PARALLELISM_PLUGINS, which replace DDP

    @property
    def is_main(self) -> bool:
        return self.rank == 0


def read_rank_environment() -> RankEnvironment:
    return RankEnvironment(
        rank=int(os.environ.get("RANK", 0)),
        world_size=int(os.environ.get("WORLD_SIZE", 1)),
        local_rank=int(os.environ.get("LOCAL_RANK", 0)),
        local_world_size=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        has_rendezvous="TORCHELASTIC_RUN_ID" in os.environ,
        max_restarts=int(os.environ.get("TORCHELASTIC_MAX_RESTARTS", 0)),
        force_cpu=_is_launcher_flag_set("CPU"),
        mixed_precision=os.environ.get("ACCELERATE_MIXED_PRECISION"),
        parallelism_plugin=next(filter(_is_launcher_flag_set, PARALLELISM_PLUGINS), None),
    )


def _is_launcher_flag_set(name: str) -> bool:
    return os.environ.get(f"ACCELERATE_USE_{name.upper()}", "").lower() in ("1", "true")


def get_usable_core_count(process_count: int = 1) -> int:
    """Cores for each process, within the affinity mask, a container's quota and OMP_NUM_THREADS."""
    get_affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    core_count = len(get_affinity(0)) if get_affinity else os.cpu_count() or 1
    if CGROUP_QUOTA.exists():
        quota, period = CGROUP_QUOTA.read_text().split()
        if quota != "max":
            core_count = min(core_count, math.ceil(int(quota) / int(period)))
    core_count = max(1, core_count // process_count)
    return min(core_count, _read_thread_limit() or core_count)


def _read_thread_limit() -> int | None:
    """The outermost level of OMP_NUM_THREADS, unless it may be a launcher's default of 1."""
    value = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    has_launcher = not os.environ.keys().isdisjoint(LAUNCHER_VARIABLES)
    return int(value) if value.isdecimal() and not (has_launcher and value == "1") else None


def get_cache_directory(override: str | Path | None = None) -> Path:
    """`override`, else `$MT_DIST_CACHE`, else `mt-dist` in the user's cache directory."""
    if override:
        return Path(override).expanduser()
    if "MT_DIST_CACHE" in os.environ:
        return Path(os.environ["MT_DIST_CACHE"]).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mt-dist"


def set_torch_environment() -> None:
    """Set defaults that torch reads when it is imported."""
    # With OpenMP's default spin count, one core that another program uses slows training tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Otherwise torch compiles some operators with Triton, and the plain step needs a C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")

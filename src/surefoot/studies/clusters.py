"""Runs a study on several machines, with Dask or SLURM, and checks the files that they share."""

import secrets
import shutil
import signal
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import surefoot
from surefoot.errors import InputError, listing, warn
from surefoot.extras import require_extra
from surefoot.files.cache import cache_folder
from surefoot.options.plugins import Plugin, is_reference
from surefoot.studies.folder import StudyFolder
from surefoot.studies.planning import Plan
from surefoot.studies.spec import Slurm
from surefoot.workers import dask_client


@dataclass(frozen=True)
class Shared:
    """What every worker must see at the same path as the process that starts the study."""

    marker: Path
    """A new file in the study folder: a folder of the same name on another disk lacks it."""
    inputs: tuple[Path, ...]
    cache_marker: str
    version: str

    def problems(self) -> tuple[list[str], bool]:
        """Called on a worker: what it lacks, and whether it shares the cache."""
        found = [f"cannot see {path}" for path in self.inputs if not path.exists()]
        if not self.marker.exists():
            found.insert(0, f"does not share {self.marker.parent.parent}")
        if surefoot.__version__ != self.version:
            found.append(f"has Surefoot {surefoot.__version__}, not {self.version}")
        shares_cache = (cache_folder("markers") / self.cache_marker).exists()
        return [f"{socket.gethostname()} {problem}" for problem in found], shares_cache


def mark_shared(plan: Plan, folder: StudyFolder) -> Shared:
    inputs: set[Path] = set()
    for arm in plan.arms:
        for value in (arm.data, *arm.options.active.values()):
            if isinstance(value, Path):
                inputs.add(value)
            elif isinstance(value, Plugin) and is_reference(value.label):
                inputs.add(Path(value.label.rpartition(":")[0]))
    name = f"marker-{secrets.token_hex(8)}"
    marker = folder.path / ".locks" / name
    marker.touch()
    (cache_folder("markers") / name).touch()
    return Shared(marker, tuple(sorted(inputs)), name, surefoot.__version__)


def require_shared(answers: list[tuple[list[str], bool]]) -> None:
    if problems := dict.fromkeys(problem for found, _ in answers for problem in found):
        raise InputError(
            f"A worker is not ready: {listing(problems, 4)}. The study folder, the data and your "
            "own files must be on a shared file system, at the same path on every worker."
        )
    if not all(shares_cache for _, shares_cache in answers):
        warn(
            "A worker has a cache of its own, so c-scores may be computed more than once. Set "
            "SUREFOOT_CACHE to a shared folder on every machine."
        )


@contextmanager
def dask_executor(address: str, shared: Shared) -> Iterator[Executor]:
    with dask_client(address) as client:
        try:
            answers = list(client.run(Shared.problems, shared).values())
        except ImportError as error:
            raise InputError(
                f"A Dask worker fails with: {error}. Install Surefoot there."
            ) from None
        if not answers:  # a cluster that grows on demand starts a worker for this
            warn(f"The cluster at {address} has no workers yet. Waiting for one.")
            answers = [client.submit(Shared.problems, shared, pure=False).result()]
        require_shared(answers)
        yield client.get_executor(pure=False)


@dataclass(frozen=True)
class _SlurmJob:
    """Every job works through the whole study, and the runs' locks divide it between them."""

    work: Callable[[], None]
    shared: Shared

    def __call__(self) -> None:
        # submitit requeues on its own signal, which it asks for before a time-out, and ignores
        # the SIGTERM of a pre-emption.
        requeue = signal.getsignal(signal.Signals[f"SIG{_submitit().JobEnvironment.USR_SIG}"])
        signal.signal(signal.SIGTERM, requeue)
        require_shared([self.shared.problems()])
        self.work()

    def checkpoint(self) -> Any:
        """The runs checkpoint themselves, so the same job goes back in the queue."""
        return _submitit().helpers.DelayedSubmission(self)


def _submitit() -> Any:
    require_extra("slurm", "SLURM")
    return import_module("submitit")


def submit_to_slurm(
    work: Callable[[], None], settings: Slurm, shared: Shared, folder: StudyFolder, runs: int
) -> list[Any]:
    """Returns submitit's jobs at once. They need nothing more from this process."""
    submitit = _submitit()
    if settings.cluster == "slurm":
        _refuse_node_local([folder.path, *shared.inputs])
        if not shutil.which("srun"):
            raise InputError("SLURM's srun is not on PATH. Start the study on a login node.")
    executor = submitit.AutoExecutor(
        folder.path / "slurm",
        cluster=settings.cluster,
        **{f"{settings.cluster}_max_num_timeout": settings.requeues},
    )
    executor.update_parameters(
        name="surefoot",
        timeout_min=settings.minutes,
        cpus_per_task=settings.cpus,
        gpus_per_node=settings.gpus or None,
        mem_gb=settings.memory_gb,
        slurm_partition=settings.partition,
        slurm_account=settings.account,
    )
    try:
        return list(executor.submit_array([_SlurmJob(work, shared)] * min(settings.jobs, runs)))
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"SLURM refused the jobs: {error}\nMend [slurm] in the study.") from None


def _refuse_node_local(paths: list[Path]) -> None:
    """Refuse paths that are never shared. Others can be checked only once a job has started."""
    for local in ("/tmp", "/var/tmp", "/dev/shm"):
        if inside := [path for path in paths if path.is_relative_to(local)]:
            raise InputError(
                f"Each node has its own {local}, so a job would not find {listing(inside, 3)}. "
                "Move that to a shared file system."
            )

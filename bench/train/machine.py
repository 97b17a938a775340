"""The cores that both sides run on, and what is measured there."""

import json
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20

# How to hold the other libraries to one of baton's kernel sets.
OPENBLAS_CORES = {"avx512": "SkylakeX", "avx2": "Haswell"}
PYTORCH_LIMITS = {
    "avx2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }
}


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    step_seconds: float  # the median
    peak_bytes: int  # resident, of the largest rank


def spread(values: list[float], digits: int = 2) -> str:
    """The median, with the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def physical_cores(count: int) -> list[int]:
    """One CPU from each of the first `count` cores that this process may use."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < count:
        raise BenchmarkError(f"needs {count} cores, and there are {len(cores)}")
    return list(cores.values())[:count]


def pinned(cpus: list[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cpus))]


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name = fields.get("model name", os.uname().machine)
    return f"{name}, family {fields['cpu family']}" if "cpu family" in fields else name


class Machine:
    def __init__(self, build: Path, cores: int, kernels: str | None) -> None:
        self.build = build
        self.cpus = physical_cores(cores)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("OMP_")}
        if kernels:
            self.environment |= {"BATON_KERNELS": kernels, **PYTORCH_LIMITS.get(kernels, {})}
        self.kernels: str = self._limits(self.cpus[:1], 0)[0]["kernels"]
        if kernels and kernels != self.kernels:
            raise BenchmarkError(f"this CPU cannot run the {kernels} kernels")
        if self.kernels in OPENBLAS_CORES:
            self.environment["OPENBLAS_CORETYPE"] = OPENBLAS_CORES[self.kernels]
        self.name = f"{cores} cores of {processor_name()}, {self.kernels}"

    def _limits(self, cpus: list[int], seconds: float) -> list[dict[str, Any]]:
        program = self.build / "bench" / "kernels" / "bench-kernels"
        if not program.exists():
            raise BenchmarkError(f"{program} is missing; build baton first")
        command = [str(program), "--limits", "--seconds", str(seconds)]
        processes = [
            subprocess.Popen(pinned([cpu]) + command, stdout=subprocess.PIPE, env=self.environment)
            for cpu in cpus
        ]
        return [json.loads(process.communicate()[0]) for process in processes]

    def sgemm_flops(self) -> float:
        """What OpenBLAS reaches on all the cores at once, with a process on each."""
        return float(sum(limits["sgemm_flops"] for limits in self._limits(self.cpus, 0.2)))

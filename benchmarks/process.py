"""Time and peak memory of a command, as a whole process."""

import json
import resource
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
OFFVENT = (sys.executable, "-m", "core.cli")
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@dataclass(frozen=True)
class Usage:
    """`peak_mb` is of the largest single process."""

    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.peak_mb:,.0f} MB"


def measure(*command: str | Path, folder: Path = ROOT) -> Usage:
    """A child starts with its parent's peak memory, so a small process in between starts it."""
    done = subprocess.run([sys.executable, __file__, *command], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return Usage(**json.loads(done.stdout))


if __name__ == "__main__":
    start = time.perf_counter()
    code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_mb = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(json.dumps(asdict(Usage(seconds, used.ru_utime + used.ru_stime, peak_mb))))
    sys.exit(code)

"""What the sections of one run of the benchmarks share."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import commands


@dataclass(frozen=True)
class Run:
    """`data` has the demo, IHDP and ACIC. `peers` has their environments. Sections share `scratch`."""

    data: Path
    peers: Path
    scratch: Path

    def program(self, peer: str, name: str = "python") -> Path:
        return self.peers / peer / "bin" / name

    def hospital(self) -> list[str]:
        """The site of the paper's size, with all its results stored."""
        commands.usages(self.scratch, "large")
        return commands.site_arguments(self.scratch, "large")

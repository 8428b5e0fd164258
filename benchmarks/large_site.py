"""`offvent build` on a large simulated hospital and on one a tenth of its size, each as a whole process."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.process import OFFVENT, Usage, measure

STAYS = 100_000


def figures(folder: Path, stays: int = STAYS) -> dict[int, Usage]:
    """The build's usage by number of stays.

    `folder` keeps each export as `export-<stays>`, to be used again, and its new workspace as `workspace-<stays>-*`.
    """
    found = {}
    for size in (stays // 10, stays):
        export = folder.resolve() / f"export-{size}"
        if not export.exists():
            measure(*OFFVENT, "simulate", export, "--stays", str(size))
        workspace = tempfile.mkdtemp(prefix=f"workspace-{size}-", dir=export.parent)
        found[size] = measure(*OFFVENT, "build", export, "--workspace", workspace)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=STAYS)
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="Keep the exports and workspaces here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = figures(options.keep or Path(scratch), options.stays)
    for size, usage in found.items():
        print(f"{size:,} stays: {usage}")
    small, large = found.values()
    print(f"Ten times the stays take {large.seconds / small.seconds:.1f} times as long")


if __name__ == "__main__":
    main()

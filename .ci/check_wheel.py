"""Checks that a wheel holds exactly the source files, and that the README's examples run from it alone."""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def source_files() -> set[str]:
    return {
        (Path(folder) / name).relative_to(ROOT).as_posix()
        for folder, _, names in os.walk(ROOT / "jittir", followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        packed, wanted = {name for name in archive.namelist() if ".dist-info/" not in name}, source_files()
        problems = [f"missing from the wheel (see setup.cfg): {name}" for name in sorted(wanted - packed)]
        problems += [f"in the wheel, but no source file: {name}" for name in sorted(packed - wanted)]
        if problems:
            sys.exit("\n".join(problems))
        archive.extractall(folder)
        script = Path(folder) / "readme.py"
        examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
        script.write_text("\n".join([*examples, f"assert jittir.__file__.startswith({folder!r})"]))
        subprocess.run([sys.executable, script], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    print(f"{wheel} holds all {len(wanted)} source files, and runs the README's examples")


if __name__ == "__main__":
    main(sys.argv[1])

"""Exports the job of detector.py, and calls it from a C program that links neither OpenCV nor Python.

Needs the extra `examples`, and a C compiler.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from detector import letterbox, photograph

import jittir


def main():
    photo = photograph()
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), Path(__file__).with_suffix(".c")
        # With `dynamic`, the height and the width are arguments. Without `target`, it would suit any CPU.
        jittir.jit(letterbox, dynamic=True).kernel(photo).export(folder / "letterbox.o", target="native")
        program = folder / "detector"
        compiler = os.environ.get("CC", "cc")
        subprocess.run(
            [compiler, source, folder / "letterbox.o", f"-I{folder}", "-lm", "-o", program], check=True
        )

        for image in photo, np.rot90(photo), photo[:37, :50], photo.repeat(3, 0).repeat(2, 1):
            height, width = image.shape[:2]
            command = [program, str(height), str(width)]
            planes = subprocess.run(command, input=image.tobytes(), stdout=subprocess.PIPE, check=True).stdout
            assert planes == letterbox(image).tobytes()
            print(f"{height} x {width}: C gives the same bits as OpenCV and numpy")


if __name__ == "__main__":
    main()

"""OpenCV's own routine, where it has one."""

import cv2

from benchmarks.workloads import BAR, GREY, MARGIN
from jittir.harness.timing import Contender


def contender(case):
    cv2.setNumThreads(1)
    x, out = case.x, case.out

    def framed(width, kind):
        return lambda: cv2.copyMakeBorder(x, width, width, width, width, kind, out)

    def letterbox():
        barred = cv2.copyMakeBorder(x, BAR, BAR, 0, 0, cv2.BORDER_CONSTANT, value=[GREY] * 3)
        return cv2.dnn.blobFromImage(barred, scalefactor=1 / 255)[0]

    calls = {
        "pad": framed((len(out) - len(x)) // 2, cv2.BORDER_CONSTANT),
        "reflect": framed(MARGIN, cv2.BORDER_REFLECT_101),
        "transpose": lambda: cv2.transpose(x, out),
        "letterbox": letterbox,
        "blur": lambda: cv2.blur(x, (3, 3), out, borderType=cv2.BORDER_REPLICATE),
        "convolve": lambda: cv2.filter2D(x, -1, case.inputs[1], out, borderType=cv2.BORDER_CONSTANT),
    }
    return Contender(calls[case.workload.kind])

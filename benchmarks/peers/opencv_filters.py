"""OpenCV's own routine for a pipeline. Its default border is numpy's "reflect"."""

import cv2
import numpy as np

from benchmarks.pipelines import HARRIS_K, PALETTE
from jittir.harness.timing import Contender

_NEIGHBOURS = np.array([[0, 0.25, 0], [0.25, 0, 0.25], [0, 0.25, 0]], np.float32)


def contender(case):
    cv2.setNumThreads(1)
    x, out, constants = case.x, case.out, case.workload.constants
    side, weights, step = constants.get("side", 1), constants.get("weights"), constants.get("step", 1)
    square, spare = np.ones((side, side), np.uint8), np.empty_like(out)

    def diffusion():
        state = x
        for left in reversed(range(constants["steps"])):
            target = spare if left % 2 else out
            state = cv2.filter2D(state, -1, _NEIGHBOURS, dst=target, borderType=cv2.BORDER_REPLICATE)

    def permuted():
        if x.ndim == 2:
            cv2.transpose(x, dst=out)
        else:
            for planes, pixels in zip(x, out, strict=True):
                cv2.transpose(planes.reshape(len(planes), -1), dst=pixels.reshape(-1, len(planes)))

    calls = {
        "binomial": lambda: cv2.pyrDown(x, dst=out) if step == 2 else cv2.GaussianBlur(x, (5, 5), 0, dst=out),
        "gaussian": lambda: cv2.sepFilter2D(x, -1, weights, weights, dst=out),
        "harris": lambda: cv2.cornerHarris(x, blockSize=3, ksize=3, k=HARRIS_K, dst=out),
        "diffusion": diffusion,
        "box_mean": lambda: cv2.blur(x, square.shape, dst=out),
        "dilation": lambda: cv2.dilate(x, square, dst=out),
        "median": lambda: cv2.medianBlur(x, side, dst=out),
        "nv12_to_rgb": lambda: cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12, dst=out),
        "lookup": lambda: cv2.LUT(x, PALETTE, dst=out),
        "bilinear": lambda: cv2.resize(x, out.shape[1::-1], dst=out),
        "unit_range": lambda: cv2.normalize(x, out, alpha=0, beta=1, norm_type=cv2.NORM_MINMAX),
        "quarter_turn": lambda: cv2.rotate(x, cv2.ROTATE_90_COUNTERCLOCKWISE, dst=out),
        "permuted": permuted,
    }
    return Contender(calls[case.workload.kind])

"""Takes a video's frames, still in YUV, to a detector's input and to crops of its boxes.

python examples/video.py [VIDEO]. It needs PyAV and OpenCV. By default it makes a short video.
"""

from __future__ import annotations

import io
import itertools
import sys
from typing import Any

import av
import cv2
import numpy as np

from vkops import vision

LETTERBOX: dict[str, Any] = {"fit": "letterbox", "stride": 32}


def moving_square() -> io.BytesIO:
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 25, width=1280, height=720)
        for step in range(12):
            picture = np.zeros((720, 1280, 3), "uint8")
            picture[300:420, 110 * step : 110 * step + 120] = 255, 200, 40
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    file.seek(0)
    return file


def detect(image: Any) -> Any:
    """In place of a model: a loose box around whatever is bright, as rows of (x1, y1, x2, y2)."""
    ys, xs = np.nonzero(image[0] > 0.8)
    return np.array(
        [[xs.min() - 9.5, ys.min() - 9.5, xs.max() + 9.5, ys.max() + 9.5]] if len(xs) else []
    )


if __name__ == "__main__":
    with av.open(sys.argv[1] if sys.argv[1:] else moving_square()) as video:
        decoded = video.decode(video=0)
        while frames := list(itertools.islice(decoded, 4)):
            batch = vision.preprocess(frames, 640, like="opencv", **LETTERBOX)
            place = vision.placement((frames[0].height, frames[0].width), 640, **LETTERBOX)
            scale, offset = np.tile(place.scale[::-1], 2), np.tile(place.offset[::-1], 2)
            boxes = [(detect(image).reshape(-1, 4) - offset) / scale for image in batch]
            crops = vision.preprocess(frames, (128, 64), like="opencv", boxes=boxes, dtype="uint8")
            print(f"{len(frames)} frames give {batch.shape}, and crops of {crops.shape}")
            last, box = frames[-1], boxes[-1]

    if not sys.argv[1:]:
        left, top, right, bottom = box[0].clip(0).astype(int)
        rgb = cv2.cvtColor(last.to_ndarray(), cv2.COLOR_YUV2RGB_I420)
        wanted = cv2.resize(rgb[top:bottom, left:right], (64, 128))
        assert np.array_equal(crops[-1].transpose(1, 2, 0), wanted)
        print("The last crop is equal to OpenCV's")

"""Records other libraries' answers for `vkops check`: python -m tools.record_answers"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tests import oracle
from tests.records import LABEL_RECORDS, RECORDS, SPECIALISED, TENSOR_RECORDS
from tests.vision.libraries import RESIZERS
from vkops.diagnostics.check import answers


def from_pytorch() -> Iterator[answers.Answer]:
    rng = np.random.default_rng(0)
    for record in RECORDS + SPECIALISED + LABEL_RECORDS:
        case = record.case(planes=(1, 2), special="max_pool" in record.operator)
        yield answers.Answer(case, oracle.answer(case))
        if record in RECORDS:
            backward = case.backward(rng)
            yield answers.Answer(backward, oracle.gradient(case, backward))
    for record in TENSOR_RECORDS:
        case = record.case(planes=(1, 2))
        yield answers.Answer(case, oracle.pytorchs_own(case))


def resized() -> dict[str, np.ndarray]:
    image = np.random.default_rng(0).integers(0, 256, (41, 13, 3), "uint8")
    chosen = "pillow nearest", "pillow lanczos", "torch bicubic", "opencv bilinear"
    found = {name: RESIZERS[name.split()[0]](image, (9, 18), name.split()[1]) for name in chosen}
    return {"image": image, **found}


if __name__ == "__main__":
    answers.save(from_pytorch(), answers.FILE)
    np.savez_compressed(answers.RESIZED, **resized())

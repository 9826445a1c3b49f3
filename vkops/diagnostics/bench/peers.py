"""Other libraries' versions of a call, for those that are installed and see the same device."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vkops.device import Device
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import FLOAT32


class Entrant(NamedTuple):
    name: str
    resident: bool  # Its data stays on its device. Otherwise it goes from array to array.
    call: Callable[[], Any]
    read: Callable[[Any], Any] = lambda results: results  # Brings results to the host, untimed.


def _ncnn_layer(case: Case) -> str | None:
    given = case.kwargs
    if (
        len(case.operands) > 1
        or case.input_shape
        or given.get("return_indices")
        or case.operands[0].dtype != FLOAT32
    ):
        return None
    if case.operator in ("max_pool2d", "avg_pool2d"):
        kernel, averages = given["kernel_size"], int(case.operator == "avg_pool2d")
        window = f"1={kernel} 2={given.get('stride', kernel)} 3={given.get('padding', 0)}"
        return f"Pooling layer 1 1 x y 0={averages} {window} 5=1 6=1"
    if given.get("mode") == "nearest":
        return (
            f"Interp layer 1 1 x y 0=1 1={given['scale_factor']:.1f} 2={given['scale_factor']:.1f}"
        )
    return None


def _ncnn(case: Case, device: Device) -> Iterator[Entrant]:
    import ncnn

    names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
    if device.name not in names or not (layer := _ncnn_layer(case)):
        return
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.set_vulkan_device(names.index(device.name))
    net.load_param_mem(f"7767517\n2 2\nInput input 0 1 x\n{layer}\n")
    net.load_model(ncnn.DataReaderFromEmpty())

    def one_image(image: Any) -> Any:
        matrix = ncnn.Mat(image)
        with net.create_extractor() as extractor:
            # ncnn misreads planes that do not start on 16 bytes, unless it copies them first.
            extractor.input("x", matrix.clone() if image[0].nbytes % 16 else matrix)
            return extractor.extract("y")[1]

    def read(images: list[Any]) -> Any:
        return np.stack([np.array(image) for image in images])

    yield Entrant("ncnn", False, lambda: list(map(one_image, case.operands[0])), read)


def _torch_function(case: Case) -> Callable[..., Any]:
    import torch

    given, aten = case.kwargs, torch.ops.aten
    if not case.input_shape:
        return partial(getattr(torch.nn.functional, case.operator), **given)
    if case.operator == "grid_sample":
        backward = getattr(aten, f"grid_sampler_{len(case.input_shape) - 2}d_backward")
        return lambda *operands: backward(*operands, 0, 0, given["align_corners"], [True, True])
    if case.operator == "interpolate":
        backward = getattr(aten, f"upsample_{given['mode']}2d_backward")
        return lambda grad: backward(grad, given["size"], case.input_shape, given["align_corners"])
    window = [[given[name]] * 2 for name in ("kernel_size", "stride", "padding")]

    def max_backward(grad: Any, indices: Any) -> Any:
        last = torch.contiguous_format if grad.is_contiguous() else torch.channels_last
        unread = torch.empty(
            case.input_shape or (), dtype=grad.dtype, device=grad.device, memory_format=last
        )
        return aten.max_pool2d_with_indices_backward(grad, unread, *window, [1, 1], False, indices)

    return max_backward


def _to_host(results: Any) -> Any:
    return tuple(r.cpu().numpy() for r in (results if isinstance(results, tuple) else (results,)))


def _on_accelerator(
    name: str,
    case: Case,
    where: str,
    wait: Callable[[], None],
    wrap: Callable[..., Any] = lambda function: function,
) -> Iterator[Entrant]:
    import torch

    function, hosted = wrap(_torch_function(case)), list(map(torch.from_numpy, case.operands))
    resident = [operand.to(where) for operand in hosted]

    def on_device() -> Any:
        results = function(*resident)
        wait()
        return results

    yield Entrant(name, False, lambda: _to_host(function(*(x.to(where) for x in hosted))))
    yield Entrant(name, True, on_device, _to_host)


def torchvulkan_name(device: Device) -> str | None:
    os.environ["TORCHVULKAN_STRICT"] = "1"  # Or it may fall back on the CPU.
    import torchvulkan

    names = list(map(torchvulkan.get_device_name, range(torchvulkan.device_count())))
    return f"vulkan:{names.index(device.name)}" if device.name in names else None


def _torchvulkan(case: Case, device: Device) -> Iterator[Entrant]:
    if where := torchvulkan_name(device):
        wait = partial(importlib.import_module("torchvulkan").synchronize, int(where[7:]))
        yield from _on_accelerator("torchvulkan", case, where, wait)


def _torch(case: Case, device: Device) -> Iterator[Entrant]:
    import torch

    function, hosted = _torch_function(case), list(map(torch.from_numpy, case.operands))
    last = torch.channels_last if hosted[0].ndim == 4 else torch.channels_last_3d
    is_grid = [case.operator == "grid_sample" and x is hosted[-1] for x in hosted]
    pairs = zip(hosted, is_grid, strict=True)
    interleaved = [x if plain else x.contiguous(memory_format=last) for x, plain in pairs]
    yield Entrant("torch-cpu", False, partial(function, *hosted), _to_host)
    yield Entrant("torch-cpu-nhwc", False, partial(function, *interleaved), _to_host)
    yield from _torch_cuda(case, device)


def compiled_torch(case: Case, where: str, wait: Callable[[], None]) -> Iterator[Entrant]:
    import torch

    torch.compiler.reset()  # Past a few shapes it would fall back on eager calls, silently.
    yield from _on_accelerator(
        "torch-compile", case, where, wait, partial(torch.compile, dynamic=False)
    )


def _torch_cuda(case: Case, device: Device) -> Iterator[Entrant]:
    import torch

    for index in range(torch.cuda.device_count()):
        if torch.cuda.get_device_name(index) == device.name:
            wait = partial(torch.cuda.synchronize, index)
            yield from _on_accelerator("torch-cuda", case, f"cuda:{index}", wait)
            yield from compiled_torch(case, f"cuda:{index}", wait)
            return


def onnx_roi_align(
    output_size: list[int], spatial_scale: float, sampling_ratio: int, aligned: bool
) -> Callable[..., Any]:
    import onnx.parser
    import onnxruntime

    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 16]>
        align (float[N, C, H, W] x, float[K, 4] boxes, int64[K] images) => (float[K, C, A, B] y) {{
            y = RoiAlign <
                output_height = {output_size[0]}, output_width = {output_size[1]},
                spatial_scale = {spatial_scale}, sampling_ratio = {max(sampling_ratio, 0)},
                coordinate_transformation_mode = "{"" if aligned else "output_"}half_pixel"
            > (x, boxes, images)
        }}""")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda x, rois: session.run(
        None, {"x": x, "boxes": rois[:, 1:], "images": rois[:, 0].astype(np.int64)}
    )[0]


def _onnxruntime(case: Case, device: Device) -> Iterator[Entrant]:
    yield Entrant("onnxruntime", False, partial(onnx_roi_align(**case.kwargs), *case.operands))


_PEERS = {"ncnn": _ncnn, "torchvulkan": _torchvulkan, "torch": _torch, "onnxruntime": _onnxruntime}


def installed() -> list[str]:
    return [module for module in _PEERS if importlib.util.find_spec(module)]


def entrants(module: str, case: Case, device: Device) -> list[Entrant]:
    if (module == "onnxruntime") != (case.operator == "roi_align"):  # No other has it.
        return []
    return list((_PEERS | {"torch-cuda": _torch_cuda})[module](case, device))

"""Builds pipelines, and keeps them in memory and in the driver's cache on disk."""

from __future__ import annotations

import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from vkops.errors import DeviceError
from vkops.runtime.manifest import SHUFFLES, Kernel
from vkops.runtime.protocol import Limits, check_buffers
from vkops.runtime.spirv import specialise, used_bindings
from vkops.runtime.vulkan.adapters import Adapter
from vkops.runtime.vulkan.api import NULL, call, create, ffi, lib, queried, vk
from vkops.runtime.vulkan.memory import VIEW_FORMATS
from vkops.support.destructors import Destructors
from vkops.support.files import CacheFile
from vkops.support.lru import Lru

COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
DESCRIPTOR_TYPES = {
    "buffer": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "views": vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
    "texture": vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    "image": vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
}
FLAGS = 0  # The benchmark sets one, to ask compilers for their statistics.
_FULL_SUBGROUPS = 2  # VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
_PUSH_BYTES = 128
_PIPELINES = 512
_CACHE_VERSION = 1
_LARGEST_CACHE = 64 << 20


class Signature(NamedTuple):
    """A kernel's kinds of descriptor, and the Vulkan layouts for them."""

    descriptors: tuple[str, ...]  # A binding that is left out has an empty string.
    set_layout: Any
    layout: Any


@dataclass(eq=False)
class Pipeline:
    handle: Any
    signature: Signature


class Pipelines:
    def __init__(
        self,
        device: Any,
        adapter: Adapter,
        limits: Limits,
        destructors: Destructors,
        counters: Counter[str],
    ) -> None:
        self._device, self._destructors, self._counters = device, destructors, counters
        self._adapter, self._storage_buffers = adapter, limits.storage_buffers
        self._built: Lru[Pipeline] = Lru(_PIPELINES)
        self._lock = threading.Lock()
        self._signatures: dict[tuple[str, ...], Signature] = {}
        self._sampler = self._lasting("Sampler")
        self._file = CacheFile(f"pipelines-{adapter.info.driver_id}", _CACHE_VERSION)
        self._stored = self._file.read()
        self._cache = self._lasting(
            "PipelineCache",
            initialDataSize=len(self._stored),
            pInitialData=ffi.from_buffer(self._stored),
        )

    def _lasting(self, kind: str, **fields: Any) -> Any:
        """Create a Vulkan object that lasts as long as this cache."""
        handle = create(kind, self._device, **fields)
        self._destructors.track(
            self, partial(getattr(lib, f"vkDestroy{kind}"), self._device, handle, NULL)
        )
        return handle

    def _signature(self, descriptors: tuple[str, ...]) -> Signature:
        if descriptors not in self._signatures:
            bindings = [
                vk.VkDescriptorSetLayoutBinding(
                    index,
                    DESCRIPTOR_TYPES[kind],
                    len(VIEW_FORMATS) if kind == "views" else 1,
                    COMPUTE,
                    [self._sampler] if kind == "texture" else None,
                )
                for index, kind in enumerate(descriptors)
                if kind
            ]
            set_layout = self._lasting("DescriptorSetLayout", pBindings=bindings)
            push = vk.VkPushConstantRange(COMPUTE, 0, _PUSH_BYTES)
            layout = self._lasting(
                "PipelineLayout", pSetLayouts=[set_layout], pPushConstantRanges=[push]
            )
            self._signatures[descriptors] = Signature(descriptors, set_layout, layout)
        return self._signatures[descriptors]

    def get(self, kernel: Kernel) -> Pipeline:
        """Return a kernel's pipeline. While one thread builds, another can get or build others."""
        if not (pipeline := self._built.get(kernel)):
            pipeline = self._build(kernel)
            with self._lock:
                self._built.put(kernel, pipeline)
        return pipeline

    def has(self, kernel: Kernel) -> bool:
        return self._built.get(kernel) is not None

    def _build(self, kernel: Kernel) -> Pipeline:
        # Subgroups can only be full if they divide the workgroup. If not, shared memory serves.
        if kernel.constants[0] % self._adapter.subgroup_size:
            kernel = kernel.with_features(kernel.features & ~SHUFFLES)
        kinds, code = kernel.descriptors, specialise(kernel, self._adapter.dialect)
        if kinds.count("buffer") > self._storage_buffers:
            used = used_bindings(code)
            kinds = tuple(kind if n in used else "" for n, kind in enumerate(kinds))
            check_buffers(kernel, kinds.count("buffer"), self._storage_buffers)
        with self._lock:
            signature = self._signature(kinds)
        words = ffi.from_buffer("uint32_t[]", bytearray(code))
        module = create("ShaderModule", self._device, codeSize=len(code), pCode=words)
        try:
            # This needs a variable, because a struct nested by value does not keep its strings
            # alive.
            stage = vk.VkPipelineShaderStageCreateInfo(stage=COMPUTE, module=module, pName="main")
            stage.flags = _FULL_SUBGROUPS * kernel.shuffles
            info = vk.VkComputePipelineCreateInfo(flags=FLAGS, stage=stage, layout=signature.layout)
            arguments = self._device, self._cache, 1, ffi.addressof(info), NULL
            handle = queried("VkPipeline", "vkCreateComputePipelines", *arguments)
        finally:
            lib.vkDestroyShaderModule(self._device, module, NULL)
        self._counters["pipelines"] += 1
        destroy = partial(lib.vkDestroyPipeline, self._device, handle, NULL)
        return self._destructors.track(Pipeline(handle, signature), destroy)

    def save(self) -> None:
        """Write the driver's cache of pipelines to disk, if it has changed."""
        with suppress(OSError, DeviceError):  # A cache that cannot be written only costs time.
            size = ffi.new("size_t*")
            call("vkGetPipelineCacheData", self._device, self._cache, size, NULL)
            data = ffi.new("char[]", size[0])
            call("vkGetPipelineCacheData", self._device, self._cache, size, data)
            payload = ffi.buffer(data, size[0])[:] if size[0] <= _LARGEST_CACHE else b""
            if payload != self._stored:
                self._file.write(payload)

"""Prints the NVIDIA driver and GPUs as JSON. NVML needs no CUDA context."""

import json
import sys
from contextlib import suppress
from typing import Any

import pynvml as nvml


def describe(index: int) -> dict[str, Any]:
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        gpu = {
            "name": nvml.nvmlDeviceGetName(handle),
            "uuid": nvml.nvmlDeviceGetUUID(handle),
            "capability": nvml.nvmlDeviceGetCudaComputeCapability(handle),
        }
    except nvml.NVMLError as error:
        return {"error": str(error)}
    with suppress(nvml.NVMLError):  # Not every board or container may ask.
        gpu["memory_bytes"] = nvml.nvmlDeviceGetMemoryInfo(handle).total
    gpu["instances"] = {}
    with suppress(nvml.NVMLError):
        for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
            with suppress(nvml.NVMLError):  # An empty slot.
                instance = nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, slot)
                uuid = nvml.nvmlDeviceGetUUID(instance)
                gpu["instances"][uuid] = 0  # Until its memory is known.
                gpu["instances"][uuid] = nvml.nvmlDeviceGetMemoryInfo(instance).total
    return gpu


try:
    nvml.nvmlInit()
    answer = {
        "driver": nvml.nvmlSystemGetDriverVersion(),
        "cuda": nvml.nvmlSystemGetCudaDriverVersion(),
        "gpus": [describe(index) for index in range(nvml.nvmlDeviceGetCount())],
    }
except (nvml.NVMLError_LibraryNotFound, nvml.NVMLError_DriverNotLoaded):
    answer = {}
except nvml.NVMLError as error:
    sys.exit(f"NVML: {error}")
print(json.dumps(answer))

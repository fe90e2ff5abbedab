"""What this machine has. Asking never starts CUDA in the calling process."""

from typing import TYPE_CHECKING

from numbaconf.startup import on_first_use

if TYPE_CHECKING:
    from numbaconf.machine.gpus import Gpu as Gpu
    from numbaconf.machine.limits import DeviceLimits as DeviceLimits
    from numbaconf.machine.limits import get_device_limits as get_device_limits
    from numbaconf.machine.probe import ProbeError as ProbeError
    from numbaconf.machine.specs import CudaSpecs as CudaSpecs
    from numbaconf.machine.specs import get_compute_capabilities as get_compute_capabilities
    from numbaconf.machine.specs import get_cuda_specs as get_cuda_specs
    from numbaconf.machine.specs import get_rocm_gpu_arch as get_rocm_gpu_arch
    from numbaconf.machine.specs import get_visible_gpus as get_visible_gpus
else:
    on_first_use(
        globals(),
        {
            "gpus": "Gpu",
            "limits": "DeviceLimits get_device_limits",
            "probe": "ProbeError",
            "specs": "CudaSpecs get_compute_capabilities get_cuda_specs get_rocm_gpu_arch "
            "get_visible_gpus",
        },
    )

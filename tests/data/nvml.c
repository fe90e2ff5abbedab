/* A stand-in for libnvidia-ml.so.1, steered by FAKE_NVML. It also serves as a libcuda.so.1. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, NOT_LOADED = 9, MISMATCH = 18 };

typedef struct { const char *name, *uuid; int major, minor; } Gpu;
static Gpu gpus[] = {
    {"Tesla T4", "GPU-aaaa1111-0000", 7, 5},
    {"NVIDIA A100-SXM4-40GB", "GPU-aaaa2222-0000", 8, 0},
    {"Tesla V100-PCIE-16GB", "GPU-bbbb3333-0000", 7, 0},
};
static Gpu instance = {"", "MIG-cccc4444-0000", 8, 0};

static int is(const char *mode) {
    const char *chosen = getenv("FAKE_NVML");
    return chosen && !strcmp(chosen, mode);
}

int nvmlInitWithFlags(unsigned flags) {
    if (is("hang")) sleep(600);
    if (is("crash")) abort();
    if (is("garbage")) { puts("}{ \xff"); exit(0); }
    return is("no-driver") ? NOT_LOADED : is("mismatch") ? MISMATCH : SUCCESS;
}
const char *nvmlErrorString(int code) { return "unknown error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "550.54.15"); return SUCCESS; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 12040; return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = is("one") ? 1 : 3; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    *gpu = &gpus[index];
    return is("denied") && index == 0 ? NO_PERMISSION : SUCCESS;
}
int nvmlDeviceGetName(Gpu *gpu, char *text, unsigned size) { strcpy(text, gpu->name); return SUCCESS; }
int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned size) { strcpy(text, gpu->uuid); return SUCCESS; }
int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
    *major = gpu->major;
    *minor = gpu->minor;
    return SUCCESS;
}
int nvmlDeviceGetMemoryInfo(Gpu *gpu, unsigned long long *memory) {
    *memory = (gpu == &instance ? 5ULL : 16ULL) << 30;
    return SUCCESS;
}
int nvmlDeviceGetMaxMigDeviceCount(Gpu *gpu, unsigned *count) {
    *count = 7;
    return is("mig") && gpu == &gpus[1] ? SUCCESS : NOT_SUPPORTED;
}
int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *gpu, unsigned slot, Gpu **found) {
    *found = &instance;
    return slot == 2 ? SUCCESS : NOT_FOUND;
}

static int started;
int cuInit(unsigned flags) { started = 1; return 0; }
int cuDeviceGetCount(int *count) { return started ? 0 : 3; }

// As much of libcuda as upsweep calls, over host memory. A module's image is a library's path.
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

void run_grid(void (*)(const void*), void (*)(), const void*, unsigned, unsigned);

namespace {
enum { SUCCESS, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };
enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76 };
thread_local int contexts;
std::mutex running;
thread_local std::map<void*, std::pair<void*, size_t>> mappings;
thread_local size_t allocations;
int in_context() { return contexts ? SUCCESS : INVALID_CONTEXT; }
}  // namespace

extern "C" {
size_t largest_allocation = ~size_t(0), live_allocations, last_stream;
int driver_version = 13000;

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = driver_version, SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char* name, int size, int) { return strncpy(name, "simulator", size), SUCCESS; }
int cuDeviceGetAttribute(int* value, int key, int) {
    return *value = key == MULTIPROCESSORS ? 8 : key == MAJOR ? 9 : 0, SUCCESS;
}
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &running, SUCCESS; }
int cuCtxPushCurrent(void*) { return ++contexts, SUCCESS; }
int cuCtxPopCurrent(void**) { return --contexts, SUCCESS; }

int cuMemAlloc(void** memory, size_t size) {
    if (size > largest_allocation) return OUT_OF_MEMORY;
    size = (size + 7) / 8 * 8;
    size_t page = getpagesize(), inside = (size + page - 1) / page * page;
    char* guard = (char*)mmap(0, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard + page, inside, PROT_READ | PROT_WRITE);
    *memory = guard + page + (allocations++ % 2 ? 0 : inside - size);  // against one guard or the other
    mappings[*memory] = {guard, inside + 2 * page};
    return ++live_allocations, memset(*memory, 0xD5, size), in_context();
}
int cuMemFree(void* memory) {
    munmap(mappings[memory].first, mappings[memory].second);
    return mappings.erase(memory), --live_allocations, in_context();
}
int cuMemcpyHtoD(void* to, void* from, size_t size) { return memcpy(to, from, size), in_context(); }
int cuMemcpyDtoH(void* to, void* from, size_t size) { return memcpy(to, from, size), in_context(); }

int cuModuleLoadData(void** module, const char* path) {
    return (*module = dlopen(path, RTLD_NOW)) ? in_context() : INVALID_IMAGE;
}
int cuModuleGetFunction(void** function, void* module, const char* name) {
    return *function = module, dlsym(module, name) ? in_context() : NOT_FOUND;
}
int cuLaunchKernel(void* module, unsigned groups, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned, size_t stream, void** arguments, void**) {
    std::lock_guard<std::mutex> lock(running);
    last_stream = stream;
    run_grid((void (*)(const void*))dlsym(module, "enter"), (void (*)())dlsym(module, "spoil_shared"),
             arguments[0], groups, threads);
    return in_context();
}

int cuGetExportTable(const void**, const void*) { return NOT_FOUND; }  // NVRTC asks for this
int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int*) {
    if (!strcmp(name, "cuGetProcAddress")) name = "cuGetProcAddress_v2";  // CUDA 12 asks for this
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    return *function ? SUCCESS : NOT_FOUND;
}
}

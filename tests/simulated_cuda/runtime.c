/* The functions of the CUDA runtime that torch calls, on host memory. Every call is synchronous.
 * A function that ignores its trailing parameters omits them. */
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, ERROR_MEMORY_ALLOCATION = 2, ERROR_NOT_SUPPORTED = 801 };
enum { DEVICE_COUNT = 2, COMPUTE_CAPABILITY_MAJOR = 9, DRIVER_VERSION = 13020 };
/* Byte offsets in cudaDeviceProp, which starts with the name. */
enum { TOTAL_MEMORY_OFFSET = 288, MAJOR_OFFSET = 360, PROPERTIES_SIZE = 400 };
#define MEMORY_BYTES (16L << 30)
#define NO_OP(name) int name() { return SUCCESS; }

static __thread int current_device, last_error;
static _Alignas(64) char pinned_arena[1 << 28];
static char *pinned_end = pinned_arena;

/* Devices */
int cudaGetDeviceCount(int *count) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = visible && !*visible ? 0 : DEVICE_COUNT;
  return SUCCESS;
}
int cudaGetDeviceProperties(char *properties) {
  memset(properties, 0, PROPERTIES_SIZE);
  strcpy(properties, "Simulated GPU");
  *(long *)(properties + TOTAL_MEMORY_OFFSET) = MEMORY_BYTES;
  *(int *)(properties + MAJOR_OFFSET) = COMPUTE_CAPABILITY_MAJOR;
  return SUCCESS;
}
int cudaGetDevice(int *index) { *index = current_device; return SUCCESS; }
int cudaSetDevice(int index) { current_device = index; return SUCCESS; }
int cudaDriverGetVersion(int *version) { *version = DRIVER_VERSION; return SUCCESS; }
int cuDevicePrimaryCtxGetState(int index, int *flags, int *active) { *active = 1; return SUCCESS; }
NO_OP(cudaDeviceSynchronize)

/* Memory */
int cudaMalloc(void **pointer, size_t size) {
  if (size > MEMORY_BYTES) return last_error = ERROR_MEMORY_ALLOCATION;
  *pointer = memset(aligned_alloc(512, size), 0xff, size); /* uninitialized floats are NaN */
  return SUCCESS;
}
int cudaFree(void *pointer) { free(pointer); return SUCCESS; }
int cudaHostAlloc(void **pointer, size_t size) {
  *pointer = pinned_end;
  pinned_end += (size + 64) & -64;
  return SUCCESS;
}
int cudaPointerGetAttributes(int *is_pinned, char *pointer) {
  *is_pinned = pinned_arena <= pointer && pointer < pinned_end;
  return SUCCESS;
}
int cudaMemGetInfo(long *unused, long *total) { *unused = *total = MEMORY_BYTES; return SUCCESS; }
int cudaMemcpyAsync(void *to, void *from, size_t size) { memmove(to, from, size); return SUCCESS; }
NO_OP(cudaFreeHost)

/* Streams. graphs.py simulates capture, so no stream is capturing at this level. */
int cudaStreamCreateWithPriority(void **stream) { *stream = malloc(1); return SUCCESS; }
int cudaDeviceGetStreamPriorityRange(int *low, int *high) { *low = 0; *high = -3; return SUCCESS; }
int cudaStreamIsCapturing(void *stream, int *status) { *status = 0; return SUCCESS; }
int cudaStreamGetCaptureInfo(void *stream, int *status) { *status = 0; return SUCCESS; }
NO_OP(cudaStreamWaitEvent)
NO_OP(cudaStreamQuery)
NO_OP(cudaStreamSynchronize)
NO_OP(cudaThreadExchangeStreamCaptureMode)

/* Events */
int cudaEventCreateWithFlags(void **event) { *event = &current_device; return SUCCESS; }
int cudaEventElapsedTime(float *milliseconds) { *milliseconds = 1; return SUCCESS; }
NO_OP(cudaEventRecord)
NO_OP(cudaEventRecordWithFlags)
NO_OP(cudaEventQuery)
NO_OP(cudaEventSynchronize)
NO_OP(cudaEventDestroy)

/* Errors. A kernel that operators.py did not replace must fail instead of doing nothing. */
int cudaLaunchKernel() { return last_error = ERROR_NOT_SUPPORTED; }
int __cudaLaunchKernel() { return last_error = ERROR_NOT_SUPPORTED; }
int cudaGetLastError() { int error = last_error; last_error = SUCCESS; return error; }
NO_OP(cudaPeekAtLastError)

// Exports the functions that the stand-in headers define inline, chiefly the CUDA runtime.
// A program that was built with the real headers runs on sim if it preloads this library and libnccl.so.2.
#define STAND_IN_LINKAGE extern "C"
#include <nccl.h>

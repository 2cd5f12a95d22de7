# Compiles our kernels for AMD's GPUs, and embeds them in the RCCL backend. That takes clang 17 or later and its lld,
# as ROCm has them, but nothing of HIP.
set(SCN_AMD_ARCHITECTURES "gfx90a;gfx942" CACHE STRING "The AMD GPUs to compile the kernels for")
find_program(SCN_AMD_CLANG NAMES amdclang++ clang++-20 clang++-19 clang++-18 clang++-17 HINTS /opt/rocm/llvm/bin)
set(amd_kernels "")
if(SCN_AMD_CLANG)
  file(REAL_PATH ${SCN_AMD_CLANG} clang)
  cmake_path(GET clang PARENT_PATH clang_tools)
endif()
if(SCN_AMD_CLANG AND EXISTS ${clang_tools}/lld AND EXISTS ${clang_tools}/clang-offload-bundler)
  set(amd_kernels ${PROJECT_BINARY_DIR}/amd_kernels.co)
  set(source ${PROJECT_SOURCE_DIR}/src/runtime/backend/rccl/kernels.hip)
  list(TRANSFORM SCN_AMD_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  file(GLOB headers ${PROJECT_SOURCE_DIR}/src/runtime/backend/*.hpp ${PROJECT_SOURCE_DIR}/src/runtime/backend/nccl_api/kernels.*)
  # Version 4 of the code object loads on every ROCm since 4.1.
  add_custom_command(
    OUTPUT ${amd_kernels}
    COMMAND ${SCN_AMD_CLANG} -x hip --cuda-device-only ${architectures} -mcode-object-version=4 -nogpulib -nogpuinc -std=c++17
            -O3 -Wall $<$<BOOL:${SCN_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}/src -c ${source} -o ${amd_kernels}
    DEPENDS ${source} ${headers}
    COMMAND_EXPAND_LISTS VERBATIM)
else()
  message(STATUS "No clang 17 or later with lld: building without the RCCL backend's kernels")
endif()
embed_paths(rccl_backend ${PROJECT_BINARY_DIR} amd_kernel_files ${amd_kernels})

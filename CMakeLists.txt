cmake_minimum_required(VERSION 3.22)
project(nccl-scenarios VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs deadlock-prone NCCL and CUDA patterns under a watchdog and explains the hangs")

option(SCN_NCCL "Build the NCCL backend if a CUDA toolkit is found" ON)
option(SCN_TESTS "Build the tests if GoogleTest is found" ON)
option(SCN_WERROR "Treat warnings as errors" OFF)
option(SCN_UNITY "Compile each layer as one unit: a full build is faster, a small change slower" ON)
set(SCN_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Embed.cmake)

# A layer may include only the layers that it links.
add_layer(support src/scenarios/support fmt_headers)
target_compile_definitions(support PUBLIC SCN_VERSION="${PROJECT_VERSION}")
add_layer(program src/scenarios/program support)
add_layer(language src/scenarios/language program)
add_layer(model src/scenarios/model RECURSIVE program)
# Boost's disjoint_sets.hpp does not compile after strong_components.hpp, which this file includes.
set_source_files_properties(src/scenarios/model/explain/wait_for.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_layer(catalog src/scenarios/catalog language)
add_layer(exporter src/scenarios/export language model)
add_layer(generate src/scenarios/generate language model)
add_layer(shrink src/scenarios/shrink language model)
add_layer(evidence src/scenarios/evidence RECURSIVE shrink nlohmann_json::nlohmann_json re2 libarchive)
# In a large unit GCC stops inlining, which slows these parsers.
set_source_files_properties(src/scenarios/evidence/nccl_log/log_line.cpp src/scenarios/evidence/flight_recorder/plain_pickle.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
embed_files(catalog src/scenarios/catalog *.scn catalog_files)

add_layer(process src/runtime/process program)
add_layer(backend src/runtime/backend program)
# Its loops touch every element that sim moves, and crawl unless optimised.
target_compile_options(backend PRIVATE -O3)
add_layer(sim src/runtime/backend/sim backend process Threads::Threads)
add_layer(report src/runtime/report backend model nlohmann_json::nlohmann_json pugixml)
embed_files(report src/runtime/report/page * page_files)
add_layer(compare src/runtime/report/compare report)
add_layer(worker src/runtime/worker RECURSIVE sim model Boost::thread ZLIB::ZLIB)
add_layer(supervisor src/runtime/supervisor RECURSIVE worker language report)
add_layer(fuzzer src/runtime/fuzz supervisor generate)
add_layer(reproduce src/runtime/reproduce supervisor shrink exporter)
add_layer(watch src/runtime/watch process evidence)
include(cmake/Recorder.cmake)
if(SCN_HAVE_CUDA)
  add_layer(nccl_backend src/runtime/backend/nccl backend CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_link_libraries(worker PUBLIC nccl_backend)
  target_compile_definitions(worker PRIVATE SCN_HAVE_CUDA)
endif()

add_subdirectory(tools)
include(cmake/Package.cmake)
if(SCN_TESTS AND GTest_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()

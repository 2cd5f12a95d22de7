cmake_minimum_required(VERSION 3.22)
project(nccl-scenarios VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs deadlock-prone NCCL and CUDA patterns under a watchdog and explains the hangs")

option(SCN_NCCL "Build the NCCL backend if a CUDA toolkit is found" ON)
option(SCN_TESTS "Build the tests if GoogleTest is found" ON)
option(SCN_WERROR "Treat warnings as errors" OFF)
set(SCN_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Embed.cmake)

# A layer may include only the layers that it links.
add_layer(support src/scenarios/support fmt_headers)
add_layer(program src/scenarios/program support)
add_layer(language src/scenarios/language program)
add_layer(model src/scenarios/model program)
add_layer(catalog src/scenarios/catalog language)
add_layer(evidence src/scenarios/evidence language model nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_layer(derive src/scenarios/derive language model)
embed_files(catalog src/scenarios/catalog *.scn catalog_files)

add_layer(backend src/runtime/backend program)
# Its loops touch every element that sim moves, and crawl unless optimised.
target_compile_options(backend PRIVATE -O2)
add_layer(sim src/runtime/backend/sim backend Threads::Threads)
add_layer(report src/runtime/report backend model nlohmann_json::nlohmann_json pugixml)
add_layer(worker src/runtime/worker sim language model Boost::thread nlohmann_json::nlohmann_json)
add_layer(supervisor src/runtime/supervisor worker report)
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

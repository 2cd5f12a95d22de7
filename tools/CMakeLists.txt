# An object library, since nothing refers to a command: each file in commands/ registers itself.
file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp commands/*.cpp)
add_library(commands OBJECT ${sources})
target_include_directories(commands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(commands PUBLIC reproduce fleet fuzzer catalog gtest_host Boost::program_options)

add_executable(nccl-scenarios main.cpp)
target_link_libraries(nccl-scenarios PRIVATE commands)
set_target_properties(nccl-scenarios PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_executable(nccl-scenarios-mpi mpi/main.cpp mpi/mpi_cluster.cpp)
  target_link_libraries(nccl-scenarios-mpi PRIVATE commands MPI::MPI_CXX)
  set_target_properties(nccl-scenarios-mpi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
else()
  message(STATUS "No MPI: building without nccl-scenarios-mpi")
endif()

add_subdirectory(manual)



# CUDA's driver and NCCL, imitated on sim, and a job that uses them. They let `watch` be tested with no GPU.
set_property(DIRECTORY PROPERTY LINK_OPTIONS "")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
foreach(layer support program process backend sim)
  set_target_properties(${layer} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${layer} PRIVATE -fno-semantic-interposition)
endforeach()

add_library(sim_cuda SHARED cuda.cpp)
set_target_properties(sim_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_libraries(sim_cuda PRIVATE sim)
# As in the real driver, cuGetProcAddress gives the library's own functions whatever is preloaded.
target_link_options(sim_cuda PRIVATE LINKER:-Bsymbolic-functions)

add_library(sim_nccl SHARED nccl.cpp)
set_target_properties(sim_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
target_include_directories(sim_nccl PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sim_nccl PRIVATE sim_cuda fmt_headers)

add_executable(linked_job job.cpp)
target_link_libraries(linked_job PRIVATE sim_nccl Threads::Threads ${CMAKE_DL_LIBS})
add_executable(dlopen_job job.cpp)
target_include_directories(dlopen_job PRIVATE include)
target_compile_definitions(dlopen_job PRIVATE BY_DLOPEN)
target_link_libraries(dlopen_job PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(job.cpp PROPERTIES COMPILE_OPTIONS -g1)

add_executable(call_times call_times.cpp)
target_link_libraries(call_times PRIVATE sim_nccl ${CMAKE_DL_LIBS})

# NCCL_TEST's awkward cases. test_gtest.py builds the examples against an install; here they are only for clang-tidy.
add_executable(gtest_cases gtest_cases.cpp ${PROJECT_SOURCE_DIR}/src/gtest/parent.cpp ${PROJECT_SOURCE_DIR}/src/gtest/child.cpp)
add_library(examples OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/one_to_many.cpp ${PROJECT_SOURCE_DIR}/examples/failures.cpp)
foreach(target gtest_cases examples)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE sim_nccl GTest::gtest_main ${CMAKE_DL_LIBS})
endforeach()
target_compile_options(gtest_cases PRIVATE -g1)
target_compile_definitions(gtest_cases PRIVATE NCCL_SCENARIOS_PROGRAM="$<TARGET_FILE:nccl-scenarios>")

# A project of its own. Copy this folder, and build it against an installed nccl-scenarios:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(examples LANGUAGES CXX CUDA)

find_package(nccl-scenarios REQUIRED)
include(GoogleTest)
enable_testing()

add_executable(example_tests one_to_many.cpp custom_kernel.cu failures.cpp)
target_link_libraries(example_tests PRIVATE nccl-scenarios::gtest GTest::gtest_main)
gtest_discover_tests(example_tests)

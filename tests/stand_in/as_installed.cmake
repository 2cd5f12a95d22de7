# Given as CMAKE_PROJECT_INCLUDE, it makes a user's project take the stand-ins for CUDA and NCCL.
add_library(CUDA::cudart_static INTERFACE IMPORTED)
target_include_directories(CUDA::cudart_static INTERFACE ${CMAKE_CURRENT_LIST_DIR}/include)
target_link_libraries(CUDA::cudart_static INTERFACE ${CMAKE_DL_LIBS})
add_library(NCCL::NCCL SHARED IMPORTED)
set_target_properties(NCCL::NCCL PROPERTIES IMPORTED_LOCATION ${STAND_IN}/libnccl.so.2)

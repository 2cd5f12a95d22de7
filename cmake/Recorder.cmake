# The library that `watch` preloads into a job. It is embedded in the binary, and depends on the C library alone.
file(GLOB recorder_sources CONFIGURE_DEPENDS src/runtime/recorder/*.cpp)
add_library(recorder MODULE ${recorder_sources})
target_include_directories(recorder PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(recorder PROPERTIES CXX_VISIBILITY_PRESET hidden)
# Its dlsym needs a tail call, so it is always optimised. A job has no sanitizer's runtime.
# It is only ever preloaded, so its thread-local variables can use the fastest model.
target_compile_options(recorder PRIVATE -O2 -fno-sanitize=all -ftls-model=initial-exec)
target_link_options(recorder PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc -s
                    LINKER:--gc-sections,-z,defs,--version-script=${PROJECT_SOURCE_DIR}/src/runtime/recorder/exports.map)
target_link_libraries(recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
embed_paths(watch ${PROJECT_BINARY_DIR} recorder_files $<TARGET_FILE:recorder>)

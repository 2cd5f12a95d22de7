add_executable(write-manual main.cpp pages.cpp completion.cpp)
target_link_libraries(write-manual PRIVATE commands)

add_custom_command(OUTPUT nccl-scenarios.1 nccl-scenarios.bash commands.md COMMAND write-manual DEPENDS write-manual)
add_custom_target(manual ALL DEPENDS nccl-scenarios.1 nccl-scenarios.bash commands.md)

add_custom_target(update-commands-page COMMAND ${CMAKE_COMMAND} -E copy commands.md ${PROJECT_SOURCE_DIR}/docs)
add_dependencies(update-commands-page manual)

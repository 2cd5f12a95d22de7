add_executable(write-manual main.cpp pages.cpp completion.cpp catalogue_page.cpp steps_page.cpp)
target_link_libraries(write-manual PRIVATE commands)

set(pages nccl-scenarios.1 nccl-scenarios.bash commands.md catalogue.md steps.md)
add_custom_command(OUTPUT ${pages} COMMAND write-manual DEPENDS write-manual)
add_custom_target(manual ALL DEPENDS ${pages})

add_custom_target(update-commands-page COMMAND ${CMAKE_COMMAND} -E copy commands.md ${PROJECT_SOURCE_DIR}/docs)
add_dependencies(update-commands-page manual)

add_custom_target(update-scenario-pages COMMAND ${CMAKE_COMMAND} -E copy catalogue.md steps.md ${PROJECT_SOURCE_DIR}/docs)
add_dependencies(update-scenario-pages manual)

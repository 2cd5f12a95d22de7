# add_layer(NAME DIRECTORY [DEPENDENCIES...]): a library of the sources directly in DIRECTORY.
function(add_layer name directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp ${directory}/*.cu)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

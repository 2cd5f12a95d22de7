# add_layer(NAME DIRECTORY [RECURSIVE] [DEPENDENCIES...]): a library of the sources in DIRECTORY, and with RECURSIVE
# of those in its subfolders too.
function(add_layer name directory)
  cmake_parse_arguments(PARSE_ARGV 2 layer RECURSIVE "" "")
  if(layer_RECURSIVE)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  else()
    file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp ${directory}/*.cu)
  endif()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC ${layer_UNPARSED_ARGUMENTS})
endfunction()

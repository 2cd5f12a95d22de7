# Everything but the C library is linked statically, so that the binary can be copied to a GPU node.
find_package(Threads REQUIRED)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS thread program_options)
find_package(nlohmann_json 3.10 REQUIRED)

find_library(ZLIB_LIBRARY libz.a REQUIRED)
find_package(ZLIB REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED re2)

# add_static_libraries(TARGET NAME...)
function(add_static_libraries target)
  add_library(${target} INTERFACE)
  foreach(name IN LISTS ARGN)
    find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
    target_link_libraries(${target} INTERFACE ${${name}_LIBRARY})
  endforeach()
endfunction()

# Since 2023 RE2 needs Abseil, which pkg-config then lists.
list(REMOVE_ITEM RE2_STATIC_LIBRARIES pthread rt)
add_static_libraries(re2 ${RE2_STATIC_LIBRARIES})
add_static_libraries(libarchive archive nettle lzma zstd bz2)
target_link_libraries(libarchive INTERFACE ZLIB::ZLIB)

find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
add_library(fmt_headers INTERFACE)
target_include_directories(fmt_headers SYSTEM INTERFACE ${FMT_INCLUDE_DIR})

find_path(PUGIXML_INCLUDE_DIR pugixml.hpp REQUIRED)
add_static_libraries(pugixml pugixml)
target_include_directories(pugixml SYSTEM INTERFACE ${PUGIXML_INCLUDE_DIR})

find_package(GTest QUIET)

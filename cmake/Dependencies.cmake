# Everything but the C library is linked statically, so that the binary can be copied to a GPU node.
find_package(Threads REQUIRED)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS thread program_options)
find_package(nlohmann_json 3.10 REQUIRED)

find_library(ZLIB_LIBRARY libz.a REQUIRED)
find_package(ZLIB REQUIRED)

find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
add_library(fmt_headers INTERFACE)
target_include_directories(fmt_headers SYSTEM INTERFACE ${FMT_INCLUDE_DIR})

find_path(PUGIXML_INCLUDE_DIR pugixml.hpp REQUIRED)
find_library(PUGIXML_LIBRARY NAMES libpugixml.a pugixml REQUIRED)
add_library(pugixml INTERFACE)
target_include_directories(pugixml SYSTEM INTERFACE ${PUGIXML_INCLUDE_DIR})
target_link_libraries(pugixml INTERFACE ${PUGIXML_LIBRARY})

find_package(GTest QUIET)

# embed_paths(TARGET ROOT FUNCTION FILES...): compiles the files into TARGET, as
# `std::span<const scn::EmbeddedFile> scn::FUNCTION()`. Each is named by its path from ROOT.
function(embed_paths target root function)
  set(output ${PROJECT_BINARY_DIR}/generated/${function}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${ARGN}" -DFUNCTION=${function} -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake
    DEPENDS ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake
    COMMENT "Embedding ${function}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

# embed_files(TARGET DIRECTORY GLOB FUNCTION): the same for the matching files under DIRECTORY, sorted by their path.
function(embed_files target directory glob function)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${directory}/${glob})
  embed_paths(${target} ${PROJECT_SOURCE_DIR}/${directory} ${function} ${files})
endfunction()

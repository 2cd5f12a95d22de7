# embed_files(TARGET DIRECTORY GLOB FUNCTION): compiles the matching files under DIRECTORY into TARGET, as
# `std::span<const scn::EmbeddedFile> scn::FUNCTION()`, sorted by their path from DIRECTORY.
function(embed_files target directory glob function)
  set(root ${PROJECT_SOURCE_DIR}/${directory})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${root}/${glob})
  set(output ${PROJECT_BINARY_DIR}/generated/${function}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${files}" -DFUNCTION=${function} -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake
    COMMENT "Embedding ${directory}/${glob}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

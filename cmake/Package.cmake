include(GNUInstallDirs)

set(manual ${PROJECT_BINARY_DIR}/tools/manual)
install(TARGETS nccl-scenarios COMPONENT tool)
install(PROGRAMS tools/nccl-scenarios-health-check TYPE BIN COMPONENT tool)
install(FILES ${manual}/nccl-scenarios.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tool)
install(FILES ${manual}/nccl-scenarios.bash RENAME nccl-scenarios
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tool)
install(FILES LICENSE README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT tool OPTIONAL)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT tool)

# install_gtest_package(PREFIX COMPONENT): what find_package(nccl-scenarios) needs. PREFIX is empty, or ends in a slash.
include(CMakePackageConfigHelpers)
set(gtest_sources ${CMAKE_INSTALL_DATADIR}/nccl-scenarios/gtest)
set(config_folder ${CMAKE_INSTALL_DATADIR}/cmake/nccl-scenarios)
set(config ${PROJECT_BINARY_DIR}/package/nccl-scenarios-config)
configure_package_config_file(cmake/nccl-scenarios-config.cmake.in ${config}.cmake INSTALL_DESTINATION ${config_folder}
                              PATH_VARS gtest_sources CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_BINDIR
                              NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
function(install_gtest_package prefix component)
  install(DIRECTORY include/ DESTINATION ${prefix}${CMAKE_INSTALL_INCLUDEDIR} COMPONENT ${component})
  install(DIRECTORY src/runtime/gtest/client/ DESTINATION ${prefix}${gtest_sources} COMPONENT ${component})
  install(FILES ${config}.cmake ${config}-version.cmake DESTINATION ${prefix}${config_folder} COMPONENT ${component})
endfunction()
install_gtest_package("" tool)

# pip puts a wheel's scripts into the environment's bin/, and its data below the environment.
if(SKBUILD)
  install(TARGETS nccl-scenarios DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  install(PROGRAMS tools/nccl-scenarios-health-check DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  install(FILES ${manual}/nccl-scenarios.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1 COMPONENT wheel)
  install(FILES ${manual}/nccl-scenarios.bash RENAME nccl-scenarios
          DESTINATION ${SKBUILD_DATA_DIR}/share/bash-completion/completions COMPONENT wheel)
  install(FILES README.md CHANGELOG.md DESTINATION ${SKBUILD_DATA_DIR}/share/doc/nccl-scenarios COMPONENT wheel)
  install(DIRECTORY docs examples DESTINATION ${SKBUILD_DATA_DIR}/share/doc/nccl-scenarios COMPONENT wheel)
  install_gtest_package(${SKBUILD_DATA_DIR}/ wheel)
endif()

# The MPI binary is installed but not packaged: it must be built against the cluster's own MPI.
if(TARGET nccl-scenarios-mpi)
  install(TARGETS nccl-scenarios-mpi COMPONENT mpi)
endif()
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ${PROJECT_NAME} tool /)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME ${PROJECT_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The nccl-scenarios project")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_DESCRIPTION "One program with its catalogue of scenarios inside. It opens NCCL at run time.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libnccl2, binutils, gdb")
include(CPack)

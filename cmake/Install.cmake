# `cmake --install` gives a tree that can be moved, and `cpack` a .deb and a tarball of it.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
set(package_files cmake/lamina-config.cmake cmake/LaminaCuda.cmake cmake/LaminaPlugin.cmake
                  cmake/LaminaProtobuf.cmake)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/lamina-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)

install(TARGETS lamina lamina_cli EXPORT lamina-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT lamina-targets NAMESPACE lamina:: DESTINATION ${package_folder})
install(FILES ${package_files} ${PROJECT_BINARY_DIR}/lamina-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/lamina ${PROJECT_BINARY_DIR}/generated/lamina
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} PATTERN "*.cc" EXCLUDE)
install(DIRECTORY blocks conf examples DESTINATION ${CMAKE_INSTALL_DATADIR}/lamina USE_SOURCE_PERMISSIONS
        PATTERN build EXCLUDE PATTERN runs EXCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
# The docs link to the blocks, the jobs and the examples, and those link back.
function(lamina_install_link name in_folder to_folder)
  file(RELATIVE_PATH target /${in_folder} /${to_folder}/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
  file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/links/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/links/${name} DESTINATION ${in_folder})
endfunction()
lamina_install_link(blocks ${CMAKE_INSTALL_DOCDIR} ${CMAKE_INSTALL_DATADIR}/lamina)
lamina_install_link(conf ${CMAKE_INSTALL_DOCDIR} ${CMAKE_INSTALL_DATADIR}/lamina)
lamina_install_link(examples ${CMAKE_INSTALL_DOCDIR} ${CMAKE_INSTALL_DATADIR}/lamina)
lamina_install_link(docs ${CMAKE_INSTALL_DATADIR}/lamina ${CMAKE_INSTALL_DOCDIR})
install(PROGRAMS scripts/get-arrow.sh scripts/common.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/lamina/scripts)
install(FILES scripts/completion.bash RENAME lamina
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# The build folder is a package too, so that a plugin can be built with nothing installed.
export(EXPORT lamina-targets NAMESPACE lamina:: FILE ${PROJECT_BINARY_DIR}/lamina-targets.cmake)
foreach(file IN LISTS package_files)
  configure_file(${file} ${PROJECT_BINARY_DIR} COPYONLY)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The Lamina maintainers")
set(CPACK_PACKAGE_DESCRIPTION "A C++ engine that trains and runs neural nets on a CPU or an NVIDIA GPU.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps asks for any build of OpenBLAS, and the library looks for the one that it was linked to.
file(REAL_PATH ${LAMINA_OPENBLAS} openblas_file)
execute_process(COMMAND dpkg-query --search ${openblas_file} OUTPUT_VARIABLE openblas_owner ERROR_QUIET)
if(openblas_owner MATCHES "^([^:]+):")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS ${CMAKE_MATCH_1})
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "dataset-fashion-mnist, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++, libprotobuf-dev, protobuf-compiler")
include(CPack)

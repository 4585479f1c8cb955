# find_package(lamina) gives the library lamina::lamina, the program lamina::cli, and lamina_add_plugin().
include(${CMAKE_CURRENT_LIST_DIR}/LaminaProtobuf.cmake)
lamina_find_protobuf(QUIET)
if(NOT Protobuf_FOUND)
  set(lamina_FOUND FALSE)
  set(lamina_NOT_FOUND_MESSAGE "Lamina needs the protobuf that it was built with (libprotobuf-dev), and none was found.")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/lamina-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaCuda.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaPlugin.cmake)

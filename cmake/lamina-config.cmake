# find_package(lamina) gives the library lamina::lamina, the program lamina::cli, and lamina_add_plugin().
include(CMakeFindDependencyMacro)
find_dependency(Protobuf)

include(${CMAKE_CURRENT_LIST_DIR}/lamina-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaCuda.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaPlugin.cmake)

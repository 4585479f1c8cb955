cmake_minimum_required(VERSION 3.22)
project(lamina VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Trains neural nets from job files")

# Raise it whenever a change to include/ means that plugins must be built again.
set(LAMINA_ABI_VERSION 1)

set(LAMINA_CUDA AUTO CACHE STRING "Build the CUDA modules: ON, OFF, or AUTO where nvcc is found")
option(LAMINA_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(LAMINA_INSTALL "Add the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(LAMINA_PYTHON "Build the Python package, for Python_EXECUTABLE, which needs nanobind" OFF)
option(LAMINA_WERROR "Treat the compiler's warnings as errors" OFF)
set(LAMINA_SANITIZE "" CACHE STRING "With Clang: address (which adds UBSan and the fuzzers) or thread")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/LaminaPlugin.cmake)
include(cmake/UnityBuild.cmake)

add_subdirectory(src)
if(LAMINA_INSTALL)
  include(cmake/Install.cmake)
endif()
if(LAMINA_TESTS)
  enable_testing()
  add_subdirectory(examples/mlp)
  add_subdirectory(examples/predict)
  add_subdirectory(examples/train_from_memory)
  add_subdirectory(bench)
  add_subdirectory(test)
endif()

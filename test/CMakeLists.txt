find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cc support/*.cc fuzz/targets.cc)
add_executable(lamina_tests ${tests})
target_include_directories(lamina_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lamina_tests PRIVATE lamina lamina_internal GTest::gmock GTest::gtest_main
                                           PkgConfig::LAMINA_LIBS ZLIB::ZLIB)
# The tests' own code is not what takes their time, and this halves their build.
target_compile_options(lamina_tests PRIVATE -O0)
set_source_files_properties(support/files.cc PROPERTIES
                            COMPILE_DEFINITIONS LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(lamina_tests lamina_cli mlp_example predict_cpp predict_c)
add_subdirectory(plugins)

# Always compiled, so that the compiler and the linters see it.
add_library(lamina_fuzz_entry OBJECT fuzz/main.cc fuzz/mutate_job.cc)
target_include_directories(lamina_fuzz_entry PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lamina_fuzz_entry PUBLIC lamina lamina_internal)
if(LAMINA_SANITIZE STREQUAL address)
  add_executable(lamina_fuzz fuzz/targets.cc support/files.cc)
  target_link_libraries(lamina_fuzz PRIVATE lamina_fuzz_entry PkgConfig::LAMINA_LIBS)
  target_link_options(lamina_fuzz PRIVATE -fsanitize=fuzzer)
endif()

# Suites whose names start with Slow run under `scripts/test.sh --full`.
gtest_discover_tests(lamina_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 900)

add_test(NAME SlowInterop.OtherToolsReadWhatLaminaWrites
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/interop/run.sh ${PROJECT_BINARY_DIR})

if(LAMINA_INSTALL)
  foreach(case InstalledExamples NewLayer NewLayerAgainstTheBuildFolder Packages FetchContent)
    add_test(NAME SlowPackaging.${case}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging.sh ${case} ${PROJECT_BINARY_DIR})
  endforeach()
endif()

find_package(GTest REQUIRED)
include(GoogleTest)

# GoogleTest's headers cost more than most test files do, so a translation unit takes several folders.
add_executable(lamina_tests support/files.cc)
function(lamina_add_tests name)
  list(TRANSFORM ARGN APPEND /*_test.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  lamina_add_sources(lamina_tests test/${name} ${sources})
endfunction()
lamina_add_tests(kernels backends base layers ops runtime)
lamina_add_tests(nets job model net report train)
lamina_add_tests(formulas formula)
lamina_add_tests(sweeps members sweep)
lamina_add_tests(files data fuzz singa table)
lamina_add_tests(transformers transformers)
lamina_add_tests(vision vision)
lamina_add_tests(text text)
lamina_add_tests(huggingface huggingface)
lamina_add_tests(commands cli mpi)
file(GLOB support support/fixtures.cc fuzz/targets.cc ops/*_cases.cc)
lamina_add_sources(lamina_tests test/support ${support})
target_include_directories(lamina_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lamina_tests PRIVATE lamina lamina_internal GTest::gmock GTest::gtest_main
                                           PkgConfig::LAMINA_LIBS PkgConfig::LAMINA_FORMAT_LIBS ZLIB::ZLIB)
# The tests' own code is not what takes their time, and this halves their build.
target_compile_options(lamina_tests PRIVATE -O0)
set_source_files_properties(support/files.cc PROPERTIES
                            COMPILE_DEFINITIONS LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(lamina_tests lamina_cli mlp_example predict_cpp predict_c train_from_memory)
add_subdirectory(plugins)
if(LAMINA_HAS_CUDA)
  add_subdirectory(launch_limits)
endif()

# Always compiled, so that the compiler and the linters see it.
add_library(lamina_fuzz_entry OBJECT fuzz/main.cc fuzz/mutate_job.cc)
target_include_directories(lamina_fuzz_entry PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lamina_fuzz_entry PUBLIC lamina lamina_internal)
if(LAMINA_SANITIZE STREQUAL address)
  add_executable(lamina_fuzz fuzz/targets.cc support/files.cc)
  target_link_libraries(lamina_fuzz PRIVATE lamina_fuzz_entry PkgConfig::LAMINA_LIBS PkgConfig::LAMINA_FORMAT_LIBS)
  add_dependencies(lamina_fuzz lamina_cli)  # For the modules.
  target_link_options(lamina_fuzz PRIVATE -fsanitize=fuzzer)
endif()

# Suites whose names start with Slow run under `scripts/test.sh --full`.
gtest_discover_tests(lamina_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 900)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/scheduling.cmake)

add_test(NAME SlowInterop.OtherToolsReadWhatLaminaWrites
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/interop/run.sh ${PROJECT_BINARY_DIR})

if(LAMINA_INSTALL)
  foreach(case InstalledExamples ReleasedExamples NewLayer NewLayerAgainstTheBuildFolder Packages FetchContent)
    add_test(NAME SlowPackaging.${case}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging.sh ${case} ${PROJECT_BINARY_DIR})
    set_tests_properties(SlowPackaging.${case} PROPERTIES RESOURCE_LOCK build_folder)
  endforeach()
endif()

if(LAMINA_PYTHON)
  set(pytest ${CMAKE_CURRENT_SOURCE_DIR}/python/run.sh ${PROJECT_BINARY_DIR})
  add_test(NAME Python.Package COMMAND ${pytest} ${Python_EXECUTABLE} -m "not slow")
  add_test(NAME SlowPython.Package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/python/slow.sh ${PROJECT_BINARY_DIR})
  add_test(NAME SlowPython.Wheel COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/python/wheel.sh -C cmake.define.LAMINA_WERROR=${LAMINA_WERROR})
  set_tests_properties(SlowPython.Wheel PROPERTIES TIMEOUT 3600)
endif()

# The CUDA back end on a mock runtime, which needs no GPU. The program's own functions take the place
# of the shared libraries'.
add_library(mock_driver SHARED mock_driver.cc)
target_link_libraries(mock_driver PRIVATE lamina lamina_internal CUDA::cudart)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(launch_limits_tests launch_limits.cc mock_cuda.cc)
target_include_directories(launch_limits_tests PRIVATE ..)
target_compile_definitions(launch_limits_tests PRIVATE LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(launch_limits_tests PRIVATE -O0)
target_link_libraries(launch_limits_tests PRIVATE lamina_cuda_host lamina_cuda_kernels CUDA::cudart
                                                  $<TARGET_NAME_IF_EXISTS:lamina_cuda_hopper>
                                                  GTest::gmock GTest::gtest_main -Wl,--no-as-needed mock_driver)
set_target_properties(launch_limits_tests PROPERTIES CUDA_RUNTIME_LIBRARY None
                                                     RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(launch_limits_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

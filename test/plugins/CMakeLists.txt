# Plugins for the tests to load: the examples, and some that are wrong on purpose.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test-plugins)
set(swish ${PROJECT_SOURCE_DIR}/examples/custom_layer/swish)
set(robust ${PROJECT_SOURCE_DIR}/examples/custom_training)

lamina_add_plugin(swish ${swish}.cc ${swish}.proto ${swish}.cu)
lamina_add_plugin(swish_cpu ${swish}.cc ${swish}.proto)
lamina_add_plugin(robust ${robust}/huber_loss.cc ${robust}/lion.cc ${robust}/noisy_sine.cc ${robust}/robust.proto)
lamina_add_plugin(assorted assorted.cc)
lamina_add_plugin(faulty faulty.cc)
lamina_add_plugin(same_number same_number.cc same_number.proto)
lamina_add_plugin(same_name same_name.cc)
lamina_add_plugin(other_version other_version.cc)
add_dependencies(lamina_tests swish swish_cpu robust assorted faulty same_number same_name other_version)

cmake_minimum_required(VERSION 3.22)
project(custom_training CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(lamina REQUIRED)
lamina_add_plugin(robust huber_loss.cc lion.cc noisy_sine.cc robust.proto)
configure_file(job.conf job.conf COPYONLY)

cmake_minimum_required(VERSION 3.22)
project(custom_layer CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(lamina REQUIRED)
lamina_add_plugin(swish swish.cc swish.proto swish.cu)

foreach(file job.conf points.npy arms.npy)
  configure_file(${file} ${file} COPYONLY)
endforeach()

cmake_minimum_required(VERSION 3.22)
project(bilinear_layer CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(lamina REQUIRED)
lamina_add_plugin(bilinear bilinear.cc bilinear.proto)

foreach(file job.conf rows.npy signs.npy)
  configure_file(${file} ${file} COPYONLY)
endforeach()

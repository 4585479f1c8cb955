cmake_minimum_required(VERSION 3.22)
project(train_from_memory CXX)

if(NOT TARGET lamina::lamina)
  find_package(lamina REQUIRED)
endif()
add_executable(train_from_memory train_from_memory.cc)
target_link_libraries(train_from_memory PRIVATE lamina::lamina)

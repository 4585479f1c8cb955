cmake_minimum_required(VERSION 3.22)
project(mlp_example CXX)

if(NOT TARGET lamina::lamina)
  find_package(lamina REQUIRED)
endif()
add_executable(mlp_example mlp.cc)
target_link_libraries(mlp_example PRIVATE lamina::lamina)

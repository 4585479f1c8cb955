add_executable(mlp_example mlp.cc)
target_link_libraries(mlp_example PRIVATE lamina::lamina)

lamina_add_module(curl client.cc)
target_compile_options(lamina_curl PRIVATE ${cold_code})
target_link_libraries(lamina_curl PRIVATE PkgConfig::LAMINA_CURL)

# A module, so that only a job with a convolution waits for oneDNN, or holds it in memory.
lamina_add_module(onednn)
lamina_add_folders(lamina_onednn .)
target_include_directories(lamina_onednn SYSTEM PRIVATE ${LAMINA_DNNL_INCLUDE})
target_link_libraries(lamina_onednn PRIVATE ${LAMINA_DNNL} OpenMP::OpenMP_CXX)

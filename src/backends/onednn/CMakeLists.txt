# A module, so that only a job with a convolution waits for oneDNN, or holds it in memory.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
lamina_add_module(onednn ${sources})
target_include_directories(lamina_onednn SYSTEM PRIVATE ${LAMINA_DNNL_INCLUDE})
target_link_libraries(lamina_onednn PRIVATE ${LAMINA_DNNL} OpenMP::OpenMP_CXX)

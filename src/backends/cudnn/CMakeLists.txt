# A module apart from the CUDA one, so that an MLP neither needs cuDNN nor waits for it.
lamina_add_module(cudnn)
lamina_add_folders(lamina_cudnn .)
target_include_directories(lamina_cudnn SYSTEM PRIVATE ${LAMINA_CUDNN_INCLUDE})
target_link_libraries(lamina_cudnn PRIVATE ${LAMINA_CUDNN} CUDA::cudart_static)
target_compile_definitions(lamina_cudnn PRIVATE CUDNN_WARN_DEPRECATED)

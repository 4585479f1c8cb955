# A module, so that a run on one GPU needs no NCCL.
lamina_add_module(nccl all_reduce.cc)
target_include_directories(lamina_nccl SYSTEM PRIVATE ${LAMINA_NCCL_INCLUDE})
target_link_libraries(lamina_nccl PRIVATE ${LAMINA_NCCL} CUDA::cudart_static)

# Three modules, which the engine loads when a job needs them. Only kernels go through nvcc.

file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cu layers/*.cc mlp/*.cc mlp/*.cu)
lamina_add_module(cuda ${sources})
target_link_libraries(lamina_cuda PRIVATE CUDA::cublasLt CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_options(lamina_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;-lineinfo>")
# The exact forms are good to half a unit in the last place and not two, and would take most of its time.
set_source_files_properties(mlp/learn.cu PROPERTIES COMPILE_OPTIONS "--prec-div=false;--prec-sqrt=false")

if(LAMINA_CUDNN AND LAMINA_CUDNN_INCLUDE)
  file(GLOB sources CONFIGURE_DEPENDS cudnn/*.cc)
  lamina_add_module(cudnn ${sources})
  target_include_directories(lamina_cudnn SYSTEM PRIVATE ${LAMINA_CUDNN_INCLUDE})
  target_link_libraries(lamina_cudnn PRIVATE ${LAMINA_CUDNN} CUDA::cudart_static)
  target_compile_definitions(lamina_cudnn PRIVATE CUDNN_WARN_DEPRECATED)
endif()

if(LAMINA_NCCL AND LAMINA_NCCL_INCLUDE)
  lamina_add_module(nccl nccl/reducer.cc)
  target_include_directories(lamina_nccl SYSTEM PRIVATE ${LAMINA_NCCL_INCLUDE})
  target_link_libraries(lamina_nccl PRIVATE ${LAMINA_NCCL} CUDA::cudart_static)
endif()

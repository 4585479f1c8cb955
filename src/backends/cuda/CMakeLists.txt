# A module, so that only a job on a GPU loads CUDA. Only kernels go through nvcc.

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cu)
lamina_add_module(cuda ${kernels})
lamina_add_folders(lamina_cuda .)
target_link_libraries(lamina_cuda PRIVATE CUDA::cublasLt CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_options(lamina_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;-lineinfo>")
# The exact forms are good to half a unit in the last place and not two, and would take most of its time.
set_source_files_properties(mlp/gradient_update.cu PROPERTIES COMPILE_OPTIONS "--prec-div=false;--prec-sqrt=false")

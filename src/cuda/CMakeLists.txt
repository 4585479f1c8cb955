# Two modules, which the engine loads when a job needs them. Only kernels go through nvcc.

function(lamina_add_module name)
  add_library(lamina_${name} MODULE ${ARGN})
  set_target_properties(lamina_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lamina
                        INSTALL_RPATH $ORIGIN/..)
  target_link_libraries(lamina_${name} PRIVATE lamina lamina_internal CUDA::cudart_static)
  target_link_options(lamina_${name} PRIVATE LINKER:--no-undefined)
  if(LAMINA_INSTALL)
    install(TARGETS lamina_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/lamina)
  endif()
  add_dependencies(lamina_cli lamina_${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cu layers/*.cc)
lamina_add_module(cuda ${sources})
target_link_libraries(lamina_cuda PRIVATE CUDA::cublasLt)
target_compile_options(lamina_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;-lineinfo>")

if(LAMINA_CUDNN AND LAMINA_CUDNN_INCLUDE)
  file(GLOB sources CONFIGURE_DEPENDS cudnn/*.cc)
  lamina_add_module(cudnn ${sources})
  target_include_directories(lamina_cudnn SYSTEM PRIVATE ${LAMINA_CUDNN_INCLUDE})
  target_link_libraries(lamina_cudnn PRIVATE ${LAMINA_CUDNN})
  target_compile_definitions(lamina_cudnn PRIVATE CUDNN_WARN_DEPRECATED)
endif()

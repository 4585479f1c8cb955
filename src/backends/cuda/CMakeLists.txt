# A module, so that only a job on a GPU loads CUDA. Only kernels go through nvcc.
option(LAMINA_EMULATION "Also build the PTX of older GPUs, for LAMINA_EMULATE_GPU to load" OFF)

add_library(lamina_cuda_host OBJECT)
lamina_add_folders(lamina_cuda_host .)
target_link_libraries(lamina_cuda_host PUBLIC lamina lamina_internal CUDA::cublasLt ${CMAKE_DL_LIBS})
# The headers that NVRTC gets with each formula's kernel, as pairs of a name and a text.
lamina_embed_texts(${generated}/formula_headers.inc ${CMAKE_CURRENT_SOURCE_DIR}/formula/prelude.cuh
                   ${PROJECT_SOURCE_DIR}/include/lamina/step.h ${PROJECT_SOURCE_DIR}/include/lamina/random.h
                   ${PROJECT_SOURCE_DIR}/src/runtime/step_random.h)
set_target_properties(lamina_cuda_host PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cu)
list(FILTER kernels EXCLUDE REGEX "/linked_kernels[.]cu$")
# These use instructions that only Hopper has, and are built only if the build is for that card.
file(GLOB_RECURSE hopper_kernels CONFIGURE_DEPENDS *_sm90a.cu)
list(REMOVE_ITEM kernels ${hopper_kernels})
# The exact forms are good to half a unit in the last place and not two, and would take most of its time.
set(approximate --prec-div=false --prec-sqrt=false)
set_source_files_properties(mlp/gradient_update.cu PROPERTIES COMPILE_OPTIONS "${approximate}")
set_source_files_properties(persistent/kernel.cu PROPERTIES COMPILE_OPTIONS "${approximate};--ftz=true")

function(lamina_add_cuda_module name architectures)
  add_library(lamina_${name}_kernels OBJECT ${kernels})
  add_library(lamina_${name}_linked OBJECT mlp/linked_kernels.cu)
  set(targets lamina_${name}_kernels lamina_${name}_linked)
  if(architectures MATCHES "(^|;)90a?(-real)?(;|$)")
    add_library(lamina_${name}_hopper OBJECT ${hopper_kernels})
    list(APPEND targets lamina_${name}_hopper)
  endif()
  foreach(target IN LISTS targets)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CUDA_ARCHITECTURES "${architectures}")
    target_link_libraries(${target} PRIVATE lamina lamina_internal)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr>")
  endforeach()
  target_compile_options(lamina_${name}_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${ARGN}>")

  # The module holds the bytes of the object file whose kernels are linked at run time.
  target_compile_options(lamina_${name}_linked PRIVATE --relocatable-device-code=true)
  set(holder ${CMAKE_CURRENT_BINARY_DIR}/${name}_linked_kernels.cc)
  set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedFile.cmake)
  add_custom_command(OUTPUT ${holder} DEPENDS lamina_${name}_linked $<TARGET_OBJECTS:lamina_${name}_linked> ${embed}
                     COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_OBJECTS:lamina_${name}_linked> -DOUTPUT=${holder}
                             -DNAMESPACE=lamina::cuda::mlp -DFUNCTION=LinkedKernelsObject -P ${embed})
  target_sources(lamina_${name}_kernels PRIVATE ${holder})

  lamina_add_module(${name})
  target_link_libraries(lamina_${name} PRIVATE lamina_cuda_host lamina_${name}_kernels CUDA::cudart_static)
  if(TARGET lamina_${name}_hopper)
    set_target_properties(lamina_${name}_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
    target_link_libraries(lamina_${name} PRIVATE lamina_${name}_hopper)
  endif()
endfunction()

lamina_add_cuda_module(cuda "${CMAKE_CUDA_ARCHITECTURES}" -lineinfo)
if(LAMINA_EMULATION)
  lamina_add_cuda_module(cuda_compute75 75-virtual)
  lamina_add_cuda_module(cuda_compute80 80-virtual)
endif()

# lamina_add_plugin(<name> <file>...)
#
# Builds lib<name>.so, which a job loads with `plugin:`. A file is C++, a .proto with the plugin's
# settings, or a .cu with its GPU variants. Where there is no nvcc, or with -DLAMINA_CUDA=OFF, the
# .cu files are left out. The keywords SOURCES, PROTO and CUDA may stand among the files.
#
# It is a macro because a function may not enable a language.
macro(lamina_add_plugin name)
  if("${ARGN}" MATCHES "\\.cu(;|$)")
    lamina_enable_cuda()
  endif()
  _lamina_add_plugin(${name} ${ARGN})
endmacro()

function(_lamina_add_plugin name)
  set(sources ${ARGN})
  list(REMOVE_ITEM sources SOURCES PROTO CUDA)
  set(protos ${sources})
  list(FILTER protos INCLUDE REGEX "\\.proto$")
  list(FILTER sources EXCLUDE REGEX "\\.proto$")
  if("${sources}" MATCHES "\\.cu(;|$)" AND NOT LAMINA_HAS_CUDA)
    message(STATUS "${name}: building without its CUDA variants")
    list(FILTER sources EXCLUDE REGEX "\\.cu$")
  endif()

  # Under the plugin's name, since protobuf refuses two files of one name in a process.
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}-generated)
  file(MAKE_DIRECTORY ${generated}/${name})
  set(imports $<TARGET_PROPERTY:lamina::lamina,INTERFACE_INCLUDE_DIRECTORIES>)
  foreach(proto IN LISTS protos)
    get_filename_component(proto ${proto} ABSOLUTE)
    get_filename_component(folder ${proto} DIRECTORY)
    get_filename_component(stem ${proto} NAME_WLE)
    add_custom_command(
      OUTPUT ${generated}/${name}/${stem}.pb.cc ${generated}/${name}/${stem}.pb.h
      COMMAND ${LAMINA_PROTOC} --proto_path=${name}=${folder}
              "-I$<JOIN:$<FILTER:${imports},INCLUDE,.>,;-I>" --cpp_out=${generated} ${name}/${stem}.proto
      DEPENDS ${proto} lamina::lamina
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND sources ${generated}/${name}/${stem}.pb.cc)
  endforeach()

  add_library(${name} MODULE ${sources})
  target_include_directories(${name} SYSTEM PRIVATE ${generated} ${generated}/${name})
  target_link_libraries(${name} PRIVATE lamina::lamina)
  _lamina_refuse_undefined_symbols(${name})
  # Hidden, so that two plugins may have classes of one name. The host has loaded Lamina already.
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                                           CUDA_STANDARD 20 SKIP_BUILD_RPATH ON)
endfunction()

# So that a missing symbol fails the link of a plugin or a back end, and not its loading.
function(_lamina_refuse_undefined_symbols target)
  if(NOT LAMINA_SANITIZE)  # A sanitizer's own functions are in the program.
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

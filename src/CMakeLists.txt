set(generated ${PROJECT_BINARY_DIR}/generated)
configure_file(${PROJECT_SOURCE_DIR}/cmake/version.h.in ${generated}/lamina/version.h)
configure_file(proto/job.proto ${generated}/lamina/job.proto COPYONLY)  # Plugins import it.
get_target_property(protobuf_include protobuf::libprotobuf INTERFACE_INCLUDE_DIRECTORIES)
list(GET protobuf_include 0 protobuf_include)
add_custom_command(
  OUTPUT ${generated}/lamina/job.pb.cc ${generated}/lamina/job.pb.h ${generated}/job_descriptor.inc
  COMMAND protobuf::protoc --proto_path=lamina=${CMAKE_CURRENT_SOURCE_DIR}/proto
          --proto_path=${protobuf_include} --cpp_out=${generated} --include_source_info
          --descriptor_set_out=${generated}/job.descriptor lamina/job.proto
  COMMAND ${CMAKE_COMMAND} -DINPUT=${generated}/job.descriptor
          -DOUTPUT=${generated}/job_descriptor.inc -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
  DEPENDS proto/job.proto
  VERBATIM)

add_custom_command(
  OUTPUT ${generated}/proto/singa.pb.cc ${generated}/proto/singa.pb.h
         ${generated}/proto/events.pb.cc ${generated}/proto/events.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated}
          proto/singa.proto proto/events.proto
  DEPENDS proto/singa.proto proto/events.proto
  VERBATIM)

foreach(asset page.css page.js)
  add_custom_command(
    OUTPUT ${generated}/${asset}.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/report/${asset}
            -DOUTPUT=${generated}/${asset}.inc -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
    DEPENDS report/${asset}
    VERBATIM)
endforeach()

add_library(lamina SHARED ${generated}/page.css.inc ${generated}/page.js.inc ${generated}/job_descriptor.inc)
lamina_add_folders(lamina base data layers net ops optim runtime)
lamina_add_folders(lamina table OPTIONS -fno-math-errno)

# This code runs once for a job or a report, and -O1 compiles it in two thirds of the time.
set(cold_code $<$<NOT:$<CONFIG:Debug>>:-O1>)
lamina_add_folders(lamina capi dist fit formula interop/huggingface interop/singa job model persistent report sweep train OPTIONS ${cold_code})
set(messages ${generated}/lamina/job.pb.cc ${generated}/proto/singa.pb.cc ${generated}/proto/events.pb.cc)
target_sources(lamina PRIVATE ${messages})
set_source_files_properties(${messages} PROPERTIES COMPILE_OPTIONS ${cold_code})

# The block library, as pairs of a name and a file's bytes.
file(GLOB block_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/blocks/*.conf)
set(pairs "")
foreach(block_file IN LISTS block_files)
  get_filename_component(name ${block_file} NAME_WLE)
  add_custom_command(
    OUTPUT ${generated}/blocks/${name}.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${block_file} -DOUTPUT=${generated}/blocks/${name}.inc
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
    DEPENDS ${block_file}
    VERBATIM)
  target_sources(lamina PRIVATE ${generated}/blocks/${name}.inc)
  string(APPEND pairs "{\"${name}\", {\n#include \"blocks/${name}.inc\"\n}},\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/block_library.inc CONTENT "@pairs@" @ONLY)

add_library(lamina::lamina ALIAS lamina)
set_target_properties(lamina PROPERTIES SOVERSION ${LAMINA_ABI_VERSION})
if(NOT SKBUILD)  # A wheel would hold a copy for each link.
  set_target_properties(lamina PROPERTIES VERSION ${PROJECT_VERSION})
endif()
target_compile_features(lamina PUBLIC cxx_std_20)
target_include_directories(lamina PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(lamina SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>
                           PRIVATE ${LAMINA_OPENBLAS_INCLUDE} ${LAMINA_FAST_FLOAT_INCLUDE})
target_compile_options(lamina PRIVATE -fno-semantic-interposition)
target_link_options(lamina PRIVATE LINKER:-z,nodelete)  # Its threads would outlive a dlclose.

# What the engine's own parts need beyond include/: the command line, the modules and the tests.
add_library(lamina_internal INTERFACE)
target_include_directories(lamina_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lamina_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

target_link_libraries(lamina PUBLIC protobuf::libprotobuf
                      PRIVATE $<BUILD_INTERFACE:lamina_internal> OpenMP::OpenMP_CXX PkgConfig::LAMINA_LIBS ZLIB::ZLIB
                              Iconv::Iconv ${LAMINA_GLOG} ${LAMINA_OPENBLAS} ${CMAKE_DL_LIBS})

# Highway compiles a file of vector kernels again for AVX-512, AVX2 and the baseline, so each such file
# is a translation unit of its own. Scalable vectors cannot be kept in arrays, so Arm uses NEON.
set(kernel_options -O2 -fno-math-errno -fno-trapping-math
    "-DHWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
file(GLOB kernels CONFIGURE_DEPENDS backends/cpu/*.cc)
foreach(source IN LISTS kernels)
  file(STRINGS ${source} uses_highway REGEX "foreach_target.h")
  if(uses_highway)
    list(REMOVE_ITEM kernels ${source})
    target_sources(lamina PRIVATE ${source})
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${kernel_options}")
  endif()
endforeach()
lamina_add_sources(lamina src/backends/cpu ${kernels} OPTIONS ${kernel_options})

file(GLOB commands CONFIGURE_DEPENDS cli/*.cc)
if(LAMINA_SANITIZE)  # Nothing may run before a sanitizer has started.
  list(FILTER commands EXCLUDE REGEX before_libraries)
endif()
# Python's keywords are read by the same code as these flags.
set(flags cli/fit_flags.cc cli/flags.cc cli/table_flags.cc)
list(TRANSFORM flags PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM commands ${flags})
add_library(lamina_flags OBJECT)
lamina_add_sources(lamina_flags src/cli_flags ${flags} OPTIONS ${cold_code})
set_target_properties(lamina_flags PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(lamina_flags PRIVATE lamina lamina_internal)

add_executable(lamina_cli)
lamina_add_sources(lamina_cli src/cli ${commands} OPTIONS ${cold_code})
add_executable(lamina::cli ALIAS lamina_cli)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lamina_cli PROPERTIES OUTPUT_NAME lamina EXPORT_NAME cli
                                            INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib")
target_include_directories(lamina_cli SYSTEM PRIVATE ${LAMINA_CLI11_INCLUDE})
target_link_libraries(lamina_cli PRIVATE lamina lamina_internal lamina_flags)

if(LAMINA_ONNX AND LAMINA_ONNX_PROTO AND LAMINA_ONNX_INCLUDE)
  file(GLOB exporter CONFIGURE_DEPENDS interop/onnx/*.cc)
  lamina_add_sources(lamina_cli src/interop/onnx ${exporter} OPTIONS ${cold_code} -DONNX_ML=1 -DONNX_NAMESPACE=onnx)
  file(GLOB importer CONFIGURE_DEPENDS interop/onnx/import/*.cc)
  lamina_add_sources(lamina_cli src/interop/onnx/import ${importer} OPTIONS ${cold_code} -DONNX_ML=1 -DONNX_NAMESPACE=onnx)
  target_include_directories(lamina_cli SYSTEM PRIVATE ${LAMINA_ONNX_INCLUDE})
  target_link_libraries(lamina_cli PRIVATE ${LAMINA_ONNX} ${LAMINA_ONNX_PROTO})
else()
  target_sources(lamina_cli PRIVATE interop/onnx/absent/export_model.cc interop/onnx/absent/import_model.cc)
  message(WARNING "ONNX was not found (libonnx-dev), so Lamina will neither export nor import it")
endif()

# Writes the files' names, less their last extension, and their texts, as C++ pairs of strings.
function(lamina_embed_texts output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(pairs "")
  foreach(source IN LISTS ARGN)
    get_filename_component(name ${source} NAME_WLE)
    file(READ ${source} text)
    string(APPEND pairs "{\"${name}\", R\"template(${text})template\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@pairs@" @ONLY)
endfunction()

file(GLOB templates CONFIGURE_DEPENDS cli/new_layer/*.in)  # What `lamina new-layer` writes.
lamina_embed_texts(${generated}/new_layer_templates.inc ${templates})

# Where pip puts NVIDIA's libraries, as seen from a module of the Python package.
set(nvidia_wheels cu13 cublas cuda_nvrtc nvjitlink cudnn nccl)
list(TRANSFORM nvidia_wheels REPLACE ".+" "$ORIGIN/../../../nvidia/\\0/lib")

# A back end or a set of decoders, which the engine loads when a job needs it.
function(lamina_add_module name)
  add_library(lamina_${name} MODULE ${ARGN})
  set_target_properties(lamina_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lamina
                        INSTALL_RPATH $ORIGIN/..)
  set_property(GLOBAL APPEND PROPERTY LAMINA_MODULES lamina_${name})
  if(SKBUILD)
    set_property(TARGET lamina_${name} APPEND PROPERTY INSTALL_RPATH ${nvidia_wheels})
  endif()
  target_link_libraries(lamina_${name} PRIVATE lamina lamina_internal)
  _lamina_refuse_undefined_symbols(lamina_${name})
  if(LAMINA_INSTALL)
    install(TARGETS lamina_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/lamina)
  endif()
  add_dependencies(lamina_cli lamina_${name})
endfunction()

add_subdirectory(formats)
add_subdirectory(backends/curl)
if(LAMINA_ONEDNN AND LAMINA_DNNL AND LAMINA_DNNL_INCLUDE)
  add_subdirectory(backends/onednn)
endif()
if(MPI_CXX_FOUND)
  add_subdirectory(backends/mpi)
endif()
if(LAMINA_HAS_CUDA)
  add_subdirectory(backends/cuda)
  if(LAMINA_CUDNN AND LAMINA_CUDNN_INCLUDE)
    add_subdirectory(backends/cudnn)
  endif()
  if(LAMINA_NCCL AND LAMINA_NCCL_INCLUDE)
    add_subdirectory(backends/nccl)
  endif()
endif()
if(LAMINA_PYTHON)
  add_subdirectory(python)
endif()

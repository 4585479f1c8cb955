# All but Apache Arrow are from the distribution's packages or NVIDIA's; scripts/install-deps.sh names them.

find_package(PkgConfig REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaProtobuf.cmake)
lamina_find_protobuf(REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)  # Part of glibc, unless the headers of GNU libiconv come first.
pkg_check_modules(LAMINA_LIBS REQUIRED IMPORTED_TARGET libhwy libdeflate libxxhash libjpeg libpng libexif
                  libutf8proc libpcre2-8)
pkg_check_modules(LAMINA_FORMAT_LIBS REQUIRED IMPORTED_TARGET libzip expat libtiff-4>=4.5 libwebp libwebpdemux)
pkg_check_modules(LAMINA_CURL REQUIRED IMPORTED_TARGET libcurl)
find_path(LAMINA_STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
find_path(LAMINA_CLI11_INCLUDE CLI/CLI.hpp REQUIRED)
find_path(LAMINA_FAST_FLOAT_INCLUDE fast_float/fast_float.h REQUIRED)

# glog 0.7 compiles only with the definitions of its CMake package. The package of Debian's 0.6
# fails where LLVM's libunwind has replaced GNU's.
find_package(glog CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH)
if(glog_FOUND)
  set(LAMINA_GLOG glog::glog)
else()
  pkg_check_modules(LAMINA_GLOG REQUIRED IMPORTED_TARGET libglog)
  set(LAMINA_GLOG PkgConfig::LAMINA_GLOG)
endif()

# Debian has several builds of OpenBLAS side by side. The OpenMP one starts no threads of its own.
find_library(LAMINA_OPENBLAS openblas PATH_SUFFIXES openblas-openmp REQUIRED)
find_path(LAMINA_OPENBLAS_INCLUDE openblas_config.h PATH_SUFFIXES openblas-openmp openblas REQUIRED)

option(LAMINA_ONEDNN "Build the oneDNN module, if oneDNN is found" ON)
find_library(LAMINA_DNNL dnnl)
find_path(LAMINA_DNNL_INCLUDE oneapi/dnnl/dnnl.hpp)

# Version 22 or later: the system's, or the one that scripts/get-arrow.sh takes from pyarrow's wheel.
option(LAMINA_PARQUET "Build the Parquet module, if Apache Arrow is found" ON)
find_library(LAMINA_ARROW_LIBRARY arrow HINTS /usr/local/lib/lamina-arrow/lib)
find_library(LAMINA_PARQUET_LIBRARY parquet HINTS /usr/local/lib/lamina-arrow/lib)
find_path(LAMINA_ARROW_INCLUDE parquet/arrow/reader.h HINTS /usr/local/lib/lamina-arrow/include)

option(LAMINA_MPI "Build the MPI module, if MPI is found" ON)
if(LAMINA_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()

if(LAMINA_HAS_CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  find_library(LAMINA_CUDNN cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} ENV CUDNN_HOME PATH_SUFFIXES lib)
  find_path(LAMINA_CUDNN_INCLUDE cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDNN_HOME
            PATH_SUFFIXES include)
  find_library(LAMINA_NCCL nccl HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_HOME PATH_SUFFIXES lib)
  find_path(LAMINA_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME PATH_SUFFIXES include)
  if(NOT LAMINA_NCCL OR NOT LAMINA_NCCL_INCLUDE)
    message(STATUS "NCCL was not found, so a job will run on one GPU at most")
  endif()
  if(NOT LAMINA_CUDNN OR NOT LAMINA_CUDNN_INCLUDE)
    message(STATUS "cuDNN 9 was not found, so convolutions and the kCudnn types will use Lamina's own kernels")
  endif()
endif()

find_library(LAMINA_ONNX onnx)
find_library(LAMINA_ONNX_PROTO onnx_proto)
find_path(LAMINA_ONNX_INCLUDE onnx/onnx_pb.h)

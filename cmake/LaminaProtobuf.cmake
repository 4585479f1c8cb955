# Finds protobuf, for Lamina's own build and for projects that use Lamina, and sets LAMINA_PROTOC.
#
# From version 22 on, protobuf needs Abseil, which only its own CMake package links. Debian's 3.21
# has no such package, and CMake's module finds it. PATH is left out of the search for the package,
# so that a conda installation there does not replace the system's protobuf.
macro(lamina_find_protobuf)
  find_package(Protobuf CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH)
  if(NOT Protobuf_FOUND)
    find_program(Protobuf_PROTOC_EXECUTABLE protoc NO_SYSTEM_ENVIRONMENT_PATH)
    find_package(Protobuf MODULE ${ARGN})
  endif()
  if(TARGET protobuf::protoc)  # The target is not visible in the folders above this one.
    get_target_property(lamina_protoc protobuf::protoc LOCATION)
    set(LAMINA_PROTOC ${lamina_protoc} CACHE INTERNAL "")
  endif()
endmacro()

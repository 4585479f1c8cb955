# A unity build compiles several source files as one, so that the headers and templates they share
# are compiled once. Names that are local to a file must therefore be unique in its folder.
option(LAMINA_UNITY_BUILD "Compile the sources of each folder as one file" ON)

# lamina_add_sources(<target> <name> <file>... [OPTIONS <flag>...])
#
# Adds the files to the target as one translation unit, unity/<name>.cc. They are included by their
# paths from the current source folder, so that ccache can share the object between checkouts.
function(lamina_add_sources target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" OPTIONS)
  set(sources ${arg_UNPARSED_ARGUMENTS})
  if(LAMINA_UNITY_BUILD)
    set(text "")
    foreach(source IN LISTS sources)
      file(RELATIVE_PATH path ${CMAKE_CURRENT_SOURCE_DIR} ${source})
      string(APPEND text "#include <${path}>  // NOLINT(bugprone-suspicious-include)\n")
    endforeach()
    set(sources ${PROJECT_BINARY_DIR}/unity/${name}.cc)
    file(CONFIGURE OUTPUT ${sources} CONTENT "@text@" @ONLY)
    set_source_files_properties(${sources} PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${arg_OPTIONS}")
  target_sources(${target} PRIVATE ${sources})
endfunction()

# lamina_add_folders(<target> <folder>... [OPTIONS <flag>...])
#
# Adds every .cc file in and below each folder, so that a new layer or command is one new file.
function(lamina_add_folders target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" OPTIONS)
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
    get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ABSOLUTE)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${name})
    lamina_add_sources(${target} ${name} ${sources} OPTIONS ${arg_OPTIONS})
  endforeach()
endfunction()

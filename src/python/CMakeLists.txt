# The Python package. The component `python` installs it, laid out as its wheel is.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(lamina_python NB_SUPPRESS_WARNINGS NB_DOMAIN lamina)
get_target_property(runtime lamina_python LINK_LIBRARIES)
target_compile_options(${runtime} PRIVATE -w)
file(GLOB bindings CONFIGURE_DEPENDS *.cc)
lamina_add_sources(lamina_python src/python ${bindings})
target_link_libraries(lamina_python PRIVATE lamina lamina_internal lamina_flags)
# The module's entry point is all that it exports.
target_link_options(lamina_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(lamina_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN/lib
                                               LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

get_property(modules GLOBAL PROPERTY LAMINA_MODULES)
set(component COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/lamina DESTINATION . ${component} PATTERN __pycache__ EXCLUDE)
install(TARGETS lamina_python DESTINATION lamina ${component})
install(TARGETS lamina_cli DESTINATION lamina/bin ${component})
install(TARGETS lamina LIBRARY DESTINATION lamina/lib ${component} NAMELINK_SKIP)
install(TARGETS ${modules} DESTINATION lamina/lib/lamina ${component})

# A module, so that only a job that has such a file waits for these libraries to load.
lamina_add_module(formats)
file(GLOB decoders CONFIGURE_DEPENDS *.cc)
lamina_add_sources(lamina_formats src/formats ${decoders} OPTIONS ${cold_code})
target_include_directories(lamina_formats SYSTEM PRIVATE ${LAMINA_STB_INCLUDE})
target_link_libraries(lamina_formats PRIVATE PkgConfig::LAMINA_FORMAT_LIBS)

# Another, since Debian has no Apache Arrow.
if(LAMINA_PARQUET AND LAMINA_ARROW_LIBRARY AND LAMINA_PARQUET_LIBRARY AND LAMINA_ARROW_INCLUDE)
  lamina_add_module(parquet parquet/parquet.cc)
  target_compile_options(lamina_parquet PRIVATE ${cold_code})
  target_include_directories(lamina_parquet SYSTEM PRIVATE ${LAMINA_ARROW_INCLUDE})
  target_link_libraries(lamina_parquet PRIVATE ${LAMINA_PARQUET_LIBRARY} ${LAMINA_ARROW_LIBRARY})
endif()

# A module, so that a run in one process needs no MPI.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
lamina_add_module(mpi ${sources})
target_link_libraries(lamina_mpi PRIVATE MPI::MPI_CXX)

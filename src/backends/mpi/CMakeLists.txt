# A module, so that a run in one process needs no MPI.
lamina_add_module(mpi)
lamina_add_folders(lamina_mpi .)
target_link_libraries(lamina_mpi PRIVATE MPI::MPI_CXX)

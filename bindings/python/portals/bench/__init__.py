"""`python -m portals.bench`: this package beside mpi4py and pyzmq, between two processes on this host."""

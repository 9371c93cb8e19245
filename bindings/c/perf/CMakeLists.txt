# portals-perf. tests/bench builds the same workloads with mpi/ in place of portals/.
find_package(Threads REQUIRED)

add_executable(portals-perf
  access.c background.c main.c measure.c messages.c options.c payload.c report.c rows.c
  system.c workloads.c
  portals/counted.c portals/events.c portals/job.c portals/launch.c portals/lists.c
  portals/messages.c portals/window.c portals/workloads.c)
target_compile_definitions(portals-perf PRIVATE _GNU_SOURCE)
# -O3 whatever the build type, as for the MPI build that it is compared with.
target_compile_options(portals-perf PRIVATE -O3)
target_link_libraries(portals-perf PRIVATE Portals::portals Threads::Threads)

include(GNUInstallDirs)
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(portals-perf PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS portals-perf RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")

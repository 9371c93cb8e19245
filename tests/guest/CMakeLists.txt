# Cases about the host process, on the conformance suite's harness.
set(harness check.c fixture.c ranks.c runner.c seccomp.c)
list(TRANSFORM harness PREPEND ../conformance/)
add_executable(guest ${harness} guest.c limits.c processes.c signals.c threads.c)
target_include_directories(guest PRIVATE ../conformance)
target_compile_definitions(guest PRIVATE _GNU_SOURCE)
target_compile_options(guest PRIVATE -O1)
target_link_libraries(guest PRIVATE Portals::portals Threads::Threads)

foreach(nal self shm tcp)
  add_test(NAME guest.${nal} COMMAND guest --nal ${nal} --env PTL_KEY=guest)
endforeach()
add_test(NAME guest.udp COMMAND guest --nal udp --env PTL_KEY=guest limit_*)

find_package(Threads REQUIRED)

file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.c)
add_executable(conformance ${conformance_sources})
target_compile_definitions(conformance PRIVATE _GNU_SOURCE)
# The atomics are compared with C's arithmetic, so signed overflow must be defined.
target_compile_options(conformance PRIVATE -O1 -fwrapv -Wall -Wextra -Werror)
target_link_libraries(conformance PRIVATE Portals::portals Threads::Threads m)

add_subdirectory(guest)
add_subdirectory(hosts)
add_subdirectory(soak)

# One run of the whole suite. tests/README.md explains the options.
function(conformance_run name)
  add_test(NAME conformance.${name} COMMAND conformance ${ARGN})
endfunction()

conformance_run(self --nal self)
conformance_run(shm --nal shm)
# Floods of short messages keep both ranks in the library, and copy nothing across
# processes, so these two runs would only repeat them.
conformance_run(shm-polling --nal shm --polling --exclude *million*)
conformance_run(shm-copies-denied --nal shm --deny-copies --exclude *million*)
conformance_run(tcp --nal tcp)
conformance_run(udp --nal udp)

# Go's runtime unblocks SIGCHLD, SIGPROF and SIGRTMIN in every thread that it starts, and
# has no setting for that. Those threads would take the signals from a host that waits for
# them with sigwait or signalfd, and the last two would end it. So the engine is built with
# that flag cleared in the runtime's table of signals.
#
# Sets go_root, a link to the toolchain (go build overlays no path in the module cache,
# where a downloaded toolchain lives), and go_overlay.

set(go_root ${CMAKE_CURRENT_BINARY_DIR}/_goroot)
set(go_overlay ${CMAKE_CURRENT_BINARY_DIR}/overlay.json)
file(CREATE_LINK ${go_toolchain} ${go_root} SYMBOLIC)

set(table src/runtime/sigtab_linux_generic.go)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${go_toolchain}/${table})
file(READ ${go_toolchain}/${table} text)
string(REGEX REPLACE "(/\\* (17|27|34) \\*/ [^\n]*) \\+ _SigUnblock" "\\1" text "${text}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/signal_table.txt "${text}")
file(WRITE ${go_overlay} "{\"Replace\": {\"${go_root}/${table}\": \"${CMAKE_CURRENT_BINARY_DIR}/signal_table.txt\"}}\n")

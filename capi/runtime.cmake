# The engine is built with two small edits to Go's runtime, for which it has no settings.
#
# Sets go_root, a link to the toolchain (go build overlays no path in the module cache,
# where a downloaded toolchain lives), and go_overlay.

set(go_root ${CMAKE_CURRENT_BINARY_DIR}/_goroot)
set(go_overlay ${CMAKE_CURRENT_BINARY_DIR}/overlay.json)
file(CREATE_LINK ${go_toolchain} ${go_root} SYMBOLIC)

# Overlays one of the runtime's files with a copy that has a pattern replaced, and more appended.
function(edit_runtime name pattern replacement more)
  set(original src/runtime/${name}.go)
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name}.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${go_toolchain}/${original})
  file(READ ${go_toolchain}/${original} text)
  string(REGEX REPLACE "${pattern}" "${replacement}" text "${text}")
  file(WRITE ${copy} "${text}${more}")
  set(edits ${edits} "\"${go_root}/${original}\": \"${copy}\"" PARENT_SCOPE)
endfunction()

# The runtime unblocks SIGCHLD, SIGPROF and SIGRTMIN in every thread that it starts. Those
# threads would take the signals from a host that waits for them with sigwait or signalfd,
# and the last two would end it.
edit_runtime(sigtab_linux_generic "(/\\* (17|27|34) \\*/ [^\n]*) \\+ _SigUnblock" "\\1" "")

# Every call from C locks a channel to learn that the packages have been initialised, which is
# a quarter of its cost. Once is enough: the front's first call precedes all others.
edit_runtime(cgocall "\t<-main_init_done\n" "\tif !seenInitDone { <-main_init_done; seenInitDone = true }\n"
  "\nvar seenInitDone bool\n")

list(JOIN edits ", " edits)
file(WRITE ${go_overlay} "{\"Replace\": {${edits}}}\n")

# The portals command. Go knows what is out of date, so this always runs.
set(command ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/portals)
add_custom_target(portals-command ALL
  COMMAND ${CMAKE_COMMAND} -E env CGO_ENABLED=1 CC=${CMAKE_C_COMPILER}
          ${GO_EXECUTABLE} build -buildvcs=false -trimpath -tags netgo,osusergo
          "-ldflags=-X main.version=${PROJECT_VERSION}" -o ${command} ./cmd/portals
  BYPRODUCTS ${command}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Building the portals command"
  VERBATIM)

install(PROGRAMS ${command} DESTINATION ${CMAKE_INSTALL_BINDIR})

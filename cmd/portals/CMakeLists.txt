# The portals command. Go knows what is out of date, so this always runs.
set(command ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/portals)
add_custom_target(portals-command ALL
  COMMAND ${go_env} ${GO_EXECUTABLE} build -buildvcs=false -trimpath -tags netgo,osusergo
          "-ldflags=-X main.version=${PROJECT_VERSION}" -o ${command} ./cmd/portals
  BYPRODUCTS ${command}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Building the portals command"
  VERBATIM)

install(PROGRAMS ${command} DESTINATION ${CMAKE_INSTALL_BINDIR})

# The unit names the program's path, which is known only when it is installed. An archive
# may be unpacked anywhere, so its unit leaves systemd to look in the standard places.
set(unit ${CMAKE_CURRENT_BINARY_DIR}/portals-router.service)
install(CODE "
  get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
  get_filename_component(bindir \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
  set(program \"\${bindir}/portals\")
  if(prefix MATCHES /_CPack_Packages/)
    set(program portals)
  endif()
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/portals-router.service.in\" \"${unit}\" @ONLY)")
install(FILES ${unit} DESTINATION lib/systemd/system)

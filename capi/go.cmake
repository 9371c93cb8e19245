# Finds Go. Sets go_toolchain, its GOROOT, and go_env, a prefix for the commands that build with it.

find_program(GO_EXECUTABLE go)
file(STRINGS ${PROJECT_SOURCE_DIR}/go.mod go_needed REGEX "^go ")
string(REPLACE "go " "" go_needed ${go_needed})
if(NOT GO_EXECUTABLE)
  message(FATAL_ERROR "Portals needs Go ${go_needed} or later on PATH; see https://go.dev/doc/install")
endif()

# Settings for the user's own Go projects do not apply here.
if(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(go_architecture arm64)
elseif(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$")
  set(go_architecture amd64)
endif()
set(go_env ${CMAKE_COMMAND} -E env GOWORK=off GOOS=linux GOARCH=${go_architecture} CGO_ENABLED=1 CC=${CMAKE_C_COMPILER})

# In the module's folder, go fetches a newer toolchain if it needs one and may.
foreach(name GOROOT GOVERSION)
  execute_process(COMMAND ${go_env} ${GO_EXECUTABLE} env ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    OUTPUT_VARIABLE found_${name} OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
string(REGEX MATCH "[0-9][0-9.]*" go_version "${found_GOVERSION}")
if(NOT go_version VERSION_GREATER_EQUAL go_needed)
  unset(GO_EXECUTABLE CACHE)
  message(FATAL_ERROR "Portals needs Go ${go_needed} or later, but found ${found_GOVERSION}; see https://go.dev/doc/install")
endif()
set(go_toolchain ${found_GOROOT})

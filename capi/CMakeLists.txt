# libportals-engine.so: the Go engine.

set(PORTALS_ENGINE_FILE libportals-engine.so)
set(PORTALS_ENGINE_FILE ${PORTALS_ENGINE_FILE} PARENT_SCOPE)
set(engine ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${PORTALS_ENGINE_FILE})

# Defaults for a runtime that is a guest in someone else's process:
#   asyncpreemptoff                    it sends the host's threads no signals
#   disablethp                         its small heap is not rounded up to huge pages
#   gcshrinkstackoff                   a stack keeps its room for the host's signal handlers
#   invalidptr, cgocheck               a user's address may be anything, and is never Go's
#   containermaxprocs, updatemaxprocs  the engine sets GOMAXPROCS, and no cgroup file stays open
set(godebug asyncpreemptoff=1,disablethp=1,gcshrinkstackoff=1,invalidptr=0,cgocheck=0,containermaxprocs=0,updatemaxprocs=0)

set(tags netgo,osusergo)
# Not every build of GCC installs libbacktrace, but any one's will do.
file(GLOB gcc_folders /usr/lib/gcc/${CMAKE_SYSTEM_PROCESSOR}-*/*)
find_library(PORTALS_LIBBACKTRACE libbacktrace.a HINTS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} PATHS ${gcc_folders})
if(PORTALS_LIBBACKTRACE)
  cmake_path(GET PORTALS_LIBBACKTRACE PARENT_PATH folder)
  list(APPEND go_env "CGO_CPPFLAGS=-idirafter ${folder}/include" CGO_LDFLAGS=${PORTALS_LIBBACKTRACE})
  string(APPEND tags ,libbacktrace)
endif()

set(profile ${CMAKE_CURRENT_SOURCE_DIR}/engine.pgo)
if(PORTALS_PROFILING) # see tests/bench/profile
  string(APPEND tags ,profile)
  set(profile off)
endif()

include(signal_table.cmake)

# Go knows what is out of date, so this always runs.
add_custom_target(portals-engine ALL
  COMMAND ${go_env} GOROOT=${go_root}
          ${go_root}/bin/go build -buildmode=c-shared -buildvcs=false -trimpath -tags ${tags} -overlay ${go_overlay}
          -pgo ${profile} "-ldflags=-X runtime.godebugDefault=${godebug}" -o ${engine} ./capi
  BYPRODUCTS ${engine}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Building the Go engine"
  VERBATIM)

install(FILES ${engine} DESTINATION ${CMAKE_INSTALL_LIBDIR})

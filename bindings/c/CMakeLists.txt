# libportals.so: the C front, and how other builds find it.

find_package(Threads REQUIRED)

add_library(portals SHARED api.c loader.c names.c sharing.c signals.c)
add_library(Portals::portals ALIAS portals)
add_dependencies(portals portals-engine)
target_include_directories(portals
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR}/capi)
target_compile_definitions(portals PRIVATE PTL_ENGINE_FILE="${PORTALS_ENGINE_FILE}")
# Without vectors, no wide load has to wait for the narrow stores that it spans.
target_compile_options(portals PRIVATE -O2 -fno-plt -fno-tree-vectorize -fno-semantic-interposition)
target_link_libraries(portals PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# The Go runtime cannot be unloaded, and it calls back into this library.
target_link_options(portals PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete")
set_target_properties(portals PROPERTIES VERSION 4.3.0 SOVERSION 4)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Portals)
install(TARGETS portals EXPORT Portals LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES portals.supp DESTINATION ${CMAKE_INSTALL_DATADIR}/portals)
install(EXPORT Portals NAMESPACE Portals:: FILE PortalsConfig.cmake DESTINATION ${package_dir})

include(CMakePackageConfigHelpers)
write_basic_package_version_file(PortalsConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/PortalsConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH PORTALS_PC_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(portals.pc.in portals.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/portals.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

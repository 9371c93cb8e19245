# The wheel's build: the two libraries, inside the package. A wheel can hold no symbolic link.
cmake_minimum_required(VERSION 4.4)
project(PortalsPython LANGUAGES C)

add_subdirectory(../.. portals)

install(FILES $<TARGET_FILE:portals> RENAME libportals.so.4 DESTINATION portals/lib COMPONENT python)
install(FILES $<TARGET_FILE_DIR:portals>/libportals-engine.so DESTINATION portals/lib COMPONENT python)

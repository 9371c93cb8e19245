add_executable(actor actor.c)
target_link_libraries(actor PRIVATE Portals::portals)

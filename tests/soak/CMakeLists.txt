add_executable(soak soak.c hosts.c growth.c rank.c initiator.c target.c job.c)
add_executable(scale scale.c job.c)
add_library(soak-flaws MODULE flaws.c)
set_target_properties(soak PROPERTIES ENABLE_EXPORTS ON) # for the flaws
foreach(program soak scale soak-flaws)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
  target_compile_options(${program} PRIVATE -O1 -Wall -Wextra -Werror)
  target_link_libraries(${program} PRIVATE Portals::portals Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

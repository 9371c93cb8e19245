find_package(Threads REQUIRED)

add_executable(portals-hello hello.c)
target_link_libraries(portals-hello PRIVATE Portals::portals)

add_library(portals-example-job OBJECT job.c)
target_link_libraries(portals-example-job PUBLIC Portals::portals Threads::Threads)

foreach(example demo tagged counter allreduce)
  add_executable(portals-${example} ${example}.c)
  target_link_libraries(portals-${example} PRIVATE portals-example-job)
endforeach()

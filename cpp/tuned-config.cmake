if(TARGET tuned::tuned)
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/tuned-targets.cmake")

# Neither is required: only executor.hpp needs OpenCL, and only database.hpp needs SQLite.
find_package(OpenCL QUIET)
find_package(SQLite3 QUIET)
foreach(library OpenCL::OpenCL SQLite::SQLite3)
  if(TARGET ${library})
    set_property(TARGET tuned::tuned APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${library})
  endif()
endforeach()

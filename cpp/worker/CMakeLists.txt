cmake_minimum_required(VERSION 3.16)
project(tune_worker CXX)

# OpenCL is loaded at run time, and its headers are the same for every target. They are copied, as
# a cross compiler must not see the rest of this machine's include folder.
find_path(OPENCL_HEADERS CL/cl.h PATHS /usr/include /usr/local/include /opt/homebrew/include
          CMAKE_FIND_ROOT_PATH_BOTH)
if(OPENCL_HEADERS)
  file(COPY "${OPENCL_HEADERS}/CL" DESTINATION "${CMAKE_BINARY_DIR}/opencl")
elseif(NOT APPLE)
  message(FATAL_ERROR "CL/cl.h is missing; install opencl-c-headers, or set OPENCL_HEADERS")
endif()
find_package(Threads REQUIRED)

add_executable(tune-worker main.cpp)
target_compile_features(tune-worker PRIVATE cxx_std_17)
target_include_directories(tune-worker PRIVATE ../include)
target_include_directories(tune-worker SYSTEM PRIVATE "${CMAKE_BINARY_DIR}/opencl")
target_link_libraries(tune-worker PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# One file to copy: the device need not have this compiler's C++ library.
if(MINGW)
  target_link_options(tune-worker PRIVATE -static)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_link_options(tune-worker PRIVATE -static-libstdc++ -static-libgcc)
endif()
install(TARGETS tune-worker DESTINATION bin)

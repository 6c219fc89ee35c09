cmake_minimum_required(VERSION 3.16)
project(picking CXX)

set(TUNED_INCLUDE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../../cpp/include"
    CACHE PATH "What `tune export --include-dir` prints")
set(TUNED_EXPORT_DIR "${CMAKE_CURRENT_BINARY_DIR}" CACHE PATH "The folder of tuned.hpp")
if(NOT EXISTS "${TUNED_EXPORT_DIR}/tuned.hpp")
  message(FATAL_ERROR "First run: tune export product --plans -o ${TUNED_EXPORT_DIR}/tuned.hpp")
endif()
find_package(OpenCL REQUIRED)

add_executable(picking main.cpp)
target_compile_features(picking PRIVATE cxx_std_17)
target_include_directories(picking PRIVATE "${TUNED_INCLUDE_DIR}" "${TUNED_EXPORT_DIR}")
target_link_libraries(picking PRIVATE OpenCL::OpenCL)

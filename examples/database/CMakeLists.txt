cmake_minimum_required(VERSION 3.16)
project(from_database CXX)

set(TUNED_INCLUDE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../../cpp/include"
    CACHE PATH "What `tune export --include-dir` prints")
find_package(OpenCL REQUIRED)
find_package(SQLite3 REQUIRED)

add_executable(from_database main.cpp)
target_compile_features(from_database PRIVATE cxx_std_17)
target_include_directories(from_database PRIVATE "${TUNED_INCLUDE_DIR}")
target_link_libraries(from_database PRIVATE OpenCL::OpenCL SQLite::SQLite3)

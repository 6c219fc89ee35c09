# Installs the header-only runtime as a CMake package: find_package(tuned) gives tuned::tuned.
cmake_minimum_required(VERSION 3.16)

# The version is the Python package's, which holds this folder or lies beside it.
file(GLOB version_file ../tuner/version.py ../../version.py)
file(STRINGS "${version_file}" version REGEX "^__version__")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version}")
project(tuned VERSION ${version} LANGUAGES CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(tuned INTERFACE)
add_library(tuned::tuned ALIAS tuned)
target_compile_features(tuned INTERFACE cxx_std_17)
target_include_directories(tuned INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

set(package ${CMAKE_INSTALL_DATADIR}/cmake/tuned)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tuned EXPORT tuned)
install(EXPORT tuned NAMESPACE tuned:: FILE tuned-targets.cmake DESTINATION ${package})
write_basic_package_version_file(tuned-config-version.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES tuned-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/tuned-config-version.cmake
  DESTINATION ${package})

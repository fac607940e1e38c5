# A user's project. It takes leakproof from the folder CHECKOUT, or else from an install.
cmake_minimum_required(VERSION 3.18)
project(engine CXX)
enable_testing()
add_compile_options(-g -Wall -Wextra -Werror)

if(CHECKOUT)
  add_subdirectory("${CHECKOUT}/c" leakproof)
else()
  find_package(leakproof 0.1 REQUIRED)
endif()

find_package(GTest REQUIRED)
add_executable(google google.cpp)
target_link_libraries(google leakproof::leakproof GTest::gtest_main)
include(GoogleTest)
gtest_discover_tests(google)

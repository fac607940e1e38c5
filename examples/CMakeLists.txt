# Leak tests of real libraries, each of which is built if it is found. docs/native-libraries.md has the steps.
cmake_minimum_required(VERSION 3.18)
project(leakproof_templates C CXX)
enable_testing()
add_compile_options(-g -Wall -Wextra -Werror)
add_subdirectory(../c leakproof)

get_filename_component(downloads ../target/runtimes ABSOLUTE)
add_subdirectory(arm-nn)
add_subdirectory(flashlight-text)
add_subdirectory(mindspore-lite)
add_subdirectory(tizen-ml-single)

set(MINDSPORE_LITE_DIR "${downloads}/mindspore-lite" CACHE PATH "Where MindSpore Lite's wheel is unpacked")
set(root "${MINDSPORE_LITE_DIR}/mindspore_lite")
if(NOT EXISTS "${root}/include/api/model.h")
  message(STATUS "MindSpore Lite was not found, so its tests are left out")
  return()
endif()

# The wheel has libstdc++'s old strings, so GoogleTest is compiled with them too.
set(GTEST_SOURCE_DIR /usr/src/googletest/googletest CACHE PATH "GoogleTest's source")
add_executable(mindspore-lite-leaks leak_test.cc "${GTEST_SOURCE_DIR}/src/gtest-all.cc" "${GTEST_SOURCE_DIR}/src/gtest_main.cc")
target_include_directories(mindspore-lite-leaks SYSTEM PRIVATE "${root}" "${GTEST_SOURCE_DIR}")
target_compile_definitions(mindspore-lite-leaks PRIVATE _GLIBCXX_USE_CXX11_ABI=0 MODEL="${PROJECT_SOURCE_DIR}/../models/mlp.mindir")
# In spite of its name, the first needs no Python. The old kind of search path also serves the libraries that they need.
target_link_libraries(mindspore-lite-leaks leakproof::leakproof
  "${root}/lib/libmindspore-extendrt_python.so" "${root}/lib/libmindspore_core.so" -Wl,--disable-new-dtags)
add_test(mindspore-lite mindspore-lite-leaks)

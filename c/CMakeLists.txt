# Gives the target leakproof::leakproof. Cargo builds its library.
cmake_minimum_required(VERSION 3.18)
project(leakproof VERSION 0.1.0 LANGUAGES C)

set(LEAKPROOF_LIBRARY "" CACHE FILEPATH "leakproof's shared library, if it has been built already")

set(library "${CMAKE_CURRENT_BINARY_DIR}/libleakproof.so")
if(LEAKPROOF_LIBRARY)
  set(built "${LEAKPROOF_LIBRARY}")
else()
  find_program(LEAKPROOF_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
  if(NOT LEAKPROOF_CARGO)
    message(FATAL_ERROR "leakproof is built with Cargo, which was not found. Install Rust, or set LEAKPROOF_LIBRARY.")
  endif()
  set(built "${CMAKE_CURRENT_BINARY_DIR}/cargo/release/libleakproof_c.so")
  # No report shows leakproof's own frames, so they need no symbols.
  set(build COMMAND "${LEAKPROOF_CARGO}" build --release --locked
      --manifest-path "${CMAKE_CURRENT_SOURCE_DIR}/Cargo.toml" --target-dir "${CMAKE_CURRENT_BINARY_DIR}/cargo"
      --config profile.release.debug=false --config profile.release.strip=true)
endif()
add_custom_target(leakproof_library ALL ${build}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}" "${library}"
  BYPRODUCTS "${library}" VERBATIM USES_TERMINAL)

include(cmake/leakproof-target.cmake)
leakproof_import("${library}" "${CMAKE_CURRENT_SOURCE_DIR}/include" GLOBAL)
add_dependencies(leakproof::leakproof leakproof_library)

# A project that only tests with leakproof does not install it with its own files.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  include(GNUInstallDirs)
  include(CMakePackageConfigHelpers)
  # The installed files name each other by relative paths, so they can be moved together.
  file(RELATIVE_PATH headers_from_library "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(cmake/leakproof-config.cmake.in leakproof-config.cmake @ONLY)
  configure_file(leakproof.pc.in leakproof.pc @ONLY)
  write_basic_package_version_file(leakproof-config-version.cmake COMPATIBILITY SameMinorVersion)

  install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(FILES "${library}" DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/leakproof.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
  install(FILES cmake/leakproof-target.cmake "${CMAKE_CURRENT_BINARY_DIR}/leakproof-config.cmake"
    "${CMAKE_CURRENT_BINARY_DIR}/leakproof-config-version.cmake" DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/leakproof")
endif()

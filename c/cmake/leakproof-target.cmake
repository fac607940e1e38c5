# Defines leakproof::leakproof, in a build and after an install. Further arguments go to add_library.
function(leakproof_import library headers)
  add_library(leakproof::leakproof SHARED IMPORTED ${ARGN})
  # The library meters malloc by standing before libc, so the linker must not leave it out.
  set_target_properties(leakproof::leakproof PROPERTIES
    IMPORTED_LOCATION "${library}"
    IMPORTED_SONAME libleakproof.so
    INTERFACE_INCLUDE_DIRECTORIES "${headers}"
    INTERFACE_LINK_OPTIONS "LINKER:--no-as-needed")
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(leakproof::leakproof PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()
endfunction()

file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
add_library(common_headers OBJECT "${PROJECT_BINARY_DIR}/generated/empty.cpp")
target_include_directories(common_headers PRIVATE include)
target_link_libraries(common_headers PRIVATE fmt::fmt tl::expected Threads::Threads)
target_precompile_headers(common_headers PRIVATE cmake/common_headers.h)

# Ninja starts targets in the order of their creation. With the slowest first, no processor idles at the end.
foreach(slow analysis state commands api app formats)
  add_library(ibx_${slow} STATIC)
endforeach()

# module(NAME [COLD] [SOURCES glob] [USES module...] [PUBLIC library...] [PRIVATE library...])
#
# A static library of src/NAME/ and include/infiniband_exporter/NAME/. Its files may include only the headers of the
# modules that it USES, directly or through those: a static library alone would not notice a step up the layers.
# A COLD one does nothing for each port or line, and is optimised less, so that it compiles sooner. The portable packages
# have the time.
function(module name)
  cmake_parse_arguments(arg "COLD" "SOURCES" "USES;PUBLIC;PRIVATE" ${ARGN})
  if(NOT arg_SOURCES)
    set(arg_SOURCES "src/${name}/*.cpp")
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${arg_SOURCES}")
  file(GLOB_RECURSE headers "include/infiniband_exporter/${name}/*.h")
  string(REPLACE "/" "_" target "ibx_${name}")
  if(NOT TARGET ${target})
    add_library(${target} STATIC)
  endif()
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PUBLIC include "${PROJECT_BINARY_DIR}/generated")
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  target_precompile_headers(${target} REUSE_FROM common_headers)
  if(arg_COLD AND NOT PORTABLE_ROOT)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()

  set(layers ${name})
  foreach(used IN LISTS arg_USES)
    string(REPLACE "/" "_" used_target "ibx_${used}")
    target_link_libraries(${target} PUBLIC ${used_target})
    get_target_property(below ${used_target} IBX_LAYERS)
    list(APPEND layers ${below})
  endforeach()
  set_target_properties(${target} PROPERTIES IBX_LAYERS "${layers}" UNITY_BUILD ${MERGE_SOURCES}
    UNITY_BUILD_BATCH_SIZE ${MERGED_FILES})

  foreach(file IN LISTS sources headers)
    file(STRINGS "${file}" includes REGEX "^#include \"infiniband_exporter/.*/")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^#include \"infiniband_exporter/(.*)/.*" "\\1" included "${line}")
      if(NOT included IN_LIST layers)
        message(SEND_ERROR "${file} includes a header of ${included}, which ${name} does not use")
      endif()
    endforeach()
  endforeach()
endfunction()

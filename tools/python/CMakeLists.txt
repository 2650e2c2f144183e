# The Python package. python/ in the build folder holds a copy that can be
# imported, made of links to the sources.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  rnnc_fail_for_lack_of(python3-dev)
endif()
set(package ${PROJECT_BINARY_DIR}/python/rnnc)

# A free-threaded Python, whose version ends in t, has no stable ABI.
set(abi abi3)
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
  set(abi ${Python_SOABI})
endif()

add_library(RnncPython MODULE
  native/Call.c native/Library.c native/Module.c native/Processor.c)
target_link_libraries(RnncPython PRIVATE Python::Module RnncGlibc ${CMAKE_DL_LIBS})
set_target_properties(RnncPython PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .${abi}.so
  LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(RnncPython rnnc)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS rnnc/*.py rnnc/*.pyi rnnc/py.typed)
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS RnncPython DESTINATION ${SKBUILD_PLATLIB_DIR}/rnnc
          COMPONENT python EXCLUDE_FROM_ALL)
endif()

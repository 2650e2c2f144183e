# What is installed beside the command, and the archive that CPack makes of it.

set(documents share/doc/rnnc)
install(FILES LICENSE DESTINATION ${documents})

# The terms of the libraries that are linked in, where the system has them.
set(linked libonnx-dev libprotobuf-dev liblld-22-dev)
if(RNNC_STATIC)
  list(APPEND linked libcsv-dev libzstd-dev llvm-22-dev zlib1g-dev)
  # libcsv's terms ask for this text, which its own file only points to.
  install(FILES /usr/share/common-licenses/LGPL-2.1 OPTIONAL
          DESTINATION ${documents}/third-party RENAME LGPL-2.1.txt)
endif()
foreach(package ${linked})
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL
          DESTINATION ${documents}/third-party RENAME ${package}.txt)
endforeach()

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)

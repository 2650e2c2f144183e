# What is installed beside the command, and the archive that CPack makes of it.

set(documents share/doc/rnnc)
install(FILES LICENSE DESTINATION ${documents})

# The terms of the libraries that are linked in, where the system has them.
set(linked libonnx-dev libprotobuf-dev liblld-22-dev)
if(RNNC_STATIC)
  list(APPEND linked libarchive-dev libbz2-dev libcsv-dev liblzma-dev
       libzstd-dev llvm-22-dev nettle-dev zlib1g-dev)
  # The terms of libcsv and Nettle ask for texts that their files only point to.
  foreach(text LGPL-2.1 LGPL-3 GPL-3)
    install(FILES /usr/share/common-licenses/${text} OPTIONAL
            DESTINATION ${documents}/third-party RENAME ${text}.txt)
  endforeach()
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

# Names all that the build lacks at once, before some search for one of them
# fails with a message that only its author understands.

function(rnnc_fail_for_lack_of)
  list(JOIN ARGN " " packages)
  message(FATAL_ERROR
    "Building rnnc needs packages that are missing. On Debian or Ubuntu:\n"
    "  sudo apt install ${packages}\n"
    "If apt lacks LLVM 22, add the LLVM project's apt source. On other systems, "
    "install their counterparts, and set MLIR_DIR to MLIR 22's lib/cmake/mlir.")
endfunction()

# rnnc_look_for(PACKAGE program|file NAME...) adds PACKAGE to `missing` unless
# one of the names is found.
macro(rnnc_look_for package kind)
  cmake_language(CALL find_${kind} found NAMES ${ARGN} NO_CACHE
                 HINTS /usr/lib/llvm-22/bin /usr/lib/llvm-22/include)
  if(NOT found)
    list(APPEND missing ${package})
  endif()
  unset(found)
endmacro()

block()
  set(missing)
  # An LLVM of the user's own choosing may have any layout.
  if(NOT MLIR_DIR AND NOT DEFINED ENV{MLIR_DIR})
    rnnc_look_for(clang-22 program clang-22)
    rnnc_look_for(liblld-22-dev file lld/Common/Driver.h)
    rnnc_look_for(libmlir-22-dev file mlir/IR/Builders.h)
    rnnc_look_for(lld-22 program ld.lld-22)
    rnnc_look_for(llvm-22-dev file llvm/IR/Module.h)
    rnnc_look_for(mlir-22-tools program mlir-tblgen)
  endif()
  if(NOT RNNC_ONNX_SCHEMA_DIR)
    rnnc_look_for(libonnx-dev file onnx/onnx.proto)
  endif()
  rnnc_look_for(flatbuffers-compiler program flatc)
  rnnc_look_for(libarchive-dev file archive.h)
  rnnc_look_for(libcsv-dev file csv.h)
  rnnc_look_for(libflatbuffers-dev file flatbuffers/flatbuffers.h)
  rnnc_look_for(libprotobuf-dev file google/protobuf/message_lite.h)
  rnnc_look_for(libsndfile1-dev file sndfile.h)
  rnnc_look_for(libzstd-dev file zstd.h)
  rnnc_look_for(protobuf-compiler program protoc)
  rnnc_look_for(zlib1g-dev file zlib.h)
  if(RNNC_STATIC) # What the static libarchive calls.
    rnnc_look_for(libbz2-dev file bzlib.h)
    rnnc_look_for(liblzma-dev file lzma.h)
    rnnc_look_for(nettle-dev file nettle/aes.h)
  endif()
  if(missing)
    rnnc_fail_for_lack_of(${missing})
  endif()
endblock()

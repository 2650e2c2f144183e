# The runtime's C is cross-compiled here, once, so that compiling a model needs
# no C compiler. It includes no system header, and so needs no sysroot either.

find_program(RNNC_CLANG NAMES clang-22 clang HINTS ${LLVM_TOOLS_BINARY_DIR}
             DOC "The clang that cross-compiles the runtime" REQUIRED)

set(embedded_objects)

# rnnc_embed_runtime(SOURCE TRIPLES triple... [FLAGS flag...])
#
# Compiles SOURCE for each triple. findRuntimeMember, in codegen/package, gives
# the objects out under the stem of SOURCE.
function(rnnc_embed_runtime source)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "TRIPLES;FLAGS")
  cmake_path(GET source STEM name)
  foreach(triple ${ARG_TRIPLES})
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.${triple}.o)
    set(flags ${ARG_FLAGS} $<$<BOOL:${RNNC_WERROR}>:-Werror>)
    if(NOT triple MATCHES windows)
      list(APPEND flags -fPIC)
    endif()
    if(triple MATCHES ^aarch64)
      list(APPEND flags -mno-outline-atomics) # They would need libgcc.
    endif()
    add_custom_command(
      OUTPUT ${object}.inc
      BYPRODUCTS ${object}
      COMMAND ${RNNC_CLANG} --target=${triple} -std=c99 -O2 -Wall -Wextra
              -ffreestanding -nostdlibinc -fno-stack-protector -fno-ident
              -fasynchronous-unwind-tables ${flags} -MD -MF ${object}.d
              -MT ${object}.inc -c ${CMAKE_CURRENT_SOURCE_DIR}/${source}
              -o ${object}
      COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DTRIPLE=${triple}
              -DOBJECT=${object} -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
      DEPENDS ${source} Embed.cmake
      DEPFILE ${object}.d
      COMMENT "Compiling runtime/${source} for ${triple}"
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND embedded_objects ${object}.inc)
  endforeach()
  set(embedded_objects ${embedded_objects} PARENT_SCOPE)
endfunction()

rnnc_embed_runtime(rnnc_threads.c TRIPLES
  x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
  x86_64-apple-macosx10.15 arm64-apple-macosx11.0)

foreach(source rnnc_gpu.c rnnc_emulator_driver.c rnnc_emulator_fibres.c)
  rnnc_embed_runtime(${source} TRIPLES
    x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu)
endforeach()

add_custom_target(RnncRuntimeObjects DEPENDS ${embedded_objects})
set(rows)
foreach(file ${embedded_objects})
  cmake_path(GET file FILENAME file)
  string(APPEND rows "#include \"${file}\"\n")
endforeach()
file(CONFIGURE OUTPUT RuntimeObjects.inc CONTENT "${rows}")

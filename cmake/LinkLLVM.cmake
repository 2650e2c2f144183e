# Defines RnncLLVM, through which everything links MLIR and LLVM. The shared
# libraries link fastest; the static ones give a tool that runs without them.

option(RNNC_STATIC "Link MLIR and LLVM statically, as for a release" OFF)

add_library(RnncLLVM INTERFACE)
if(NOT RNNC_STATIC)
  target_link_libraries(RnncLLVM INTERFACE MLIR LLVM)
  return()
endif()

# Debian's targets for the static MLIR libraries depend on the shared LLVM, so
# the archives are named directly, and the linker takes what is used.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a
                   ${LLVM_LIBRARY_DIR}/libLLVM*.a)

# lld registers every back end, and the Polly optimiser. Empty definitions of
# those that rnnc has no target for keep their code out of the tool.
set(unused_back_ends ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused_back_ends NVPTX ${RNNC_FAMILY_BACK_ENDS})
set(UNUSED_BACK_ENDS "")
foreach(back_end ${unused_back_ends})
  string(APPEND UNUSED_BACK_ENDS "OMIT(${back_end})\n")
  list(FILTER archives EXCLUDE REGEX
       "/libLLVM${back_end}(AsmParser|CodeGen|Desc|Disassembler|Info)\\.a$")
endforeach()
configure_file(cmake/Omitted.cpp.in Omitted.cpp @ONLY)
add_library(RnncOmitted STATIC ${PROJECT_BINARY_DIR}/Omitted.cpp)

find_library(RNNC_STATIC_ZLIB libz.a REQUIRED)
find_library(RNNC_STATIC_ZSTD libzstd.a REQUIRED)
target_link_libraries(RnncLLVM INTERFACE
  "$<LINK_GROUP:RESCAN,${archives}>"
  RnncOmitted ${RNNC_STATIC_ZLIB} ${RNNC_STATIC_ZSTD})
target_link_options(RnncLLVM INTERFACE
  -static-libstdc++ LINKER:--gc-sections LINKER:--as-needed)

# lld's targets, too, name the shared libraries.
set_property(TARGET lldCommon PROPERTY INTERFACE_LINK_LIBRARIES RnncLLVM)
set_property(TARGET lldELF lldWasm PROPERTY INTERFACE_LINK_LIBRARIES lldCommon)

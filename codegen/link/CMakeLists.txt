rnnc_library(RnncLink Linker.cpp LINK lldELF lldWasm lldCommon)

# rnnc_link_lld_statically(BACKEND...)
#
# lld initialises every back end of LLVM, and names Polly, for the sake of
# link-time optimisation, which rnnc never asks of it. Empty stand-ins keep all
# but the given back ends out of a static executable.
function(rnnc_link_lld_statically)
  set(absent ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM absent ${ARGN})
  set(text "#include <cstdlib>\nvoid getPollyPluginInfo() { std::abort(); }\n")
  foreach(backend ${absent})
    foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
      string(APPEND text
             "extern \"C\" void LLVMInitialize${backend}${part}() {}\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/LldStandIns.cpp CONTENT "${text}")
  add_library(RnncLldStandIns OBJECT ${PROJECT_BINARY_DIR}/LldStandIns.cpp)
  set_target_properties(LLVMExtensions PROPERTIES
                        INTERFACE_LINK_LIBRARIES LLVMSupport)
  foreach(library lldCommon lldELF lldWasm)
    get_target_property(needed ${library} INTERFACE_LINK_LIBRARIES)
    list(REMOVE_ITEM needed LLVM)
    set_target_properties(${library} PROPERTIES
                          INTERFACE_LINK_LIBRARIES "${needed}")
  endforeach()
  llvm_map_components_to_libnames(components ${ARGN} DebugInfoDWARF DTLTO LTO
                                  Option Passes)
  target_link_libraries(RnncLink PUBLIC $<TARGET_OBJECTS:RnncLldStandIns>
                        ${components})
  add_dependencies(RnncLink RnncLldStandIns)
endfunction()

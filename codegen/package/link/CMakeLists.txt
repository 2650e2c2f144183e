rnnc_library(RnncLink Linker.cpp LINK RnncFiles lldELF lldWasm lldCommon)

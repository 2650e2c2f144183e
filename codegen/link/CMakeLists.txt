rnnc_library(RnncLink Linker.cpp LINK lldELF lldWasm lldCommon)

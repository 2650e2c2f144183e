rnnc_library(RnncLink Linker.cpp TemporaryFolder.cpp
  LINK lldELF lldWasm lldCommon)

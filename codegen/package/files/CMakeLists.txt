rnnc_library(RnncFiles Interrupts.cpp OutputFolder.cpp TemporaryFolder.cpp)

rnnc_embed_text(run/Guest.h
  kGuestSource run/Guest.c
  kNodeGuestSource run/Guest.mjs)

# All but main(), so that unit tests can link it.
rnnc_library(RnncTool
  Bench.cpp
  Chunks.cpp
  CommandLine.cpp
  Compile.cpp
  Comparison.cpp
  Errors.cpp
  Executable.cpp
  Inspect.cpp
  LayerTimes.cpp
  Loader.cpp
  LoaderWeights.cpp
  MemoryFlags.cpp
  ModelFlags.cpp
  Npy.cpp
  Operators.cpp
  Outputs.cpp
  PeakRate.cpp
  Precision.cpp
  RandomInputs.cpp
  Run.cpp
  Survey.cpp
  Targets.cpp
  TensorFiles.cpp
  Verify.cpp
  Weights.cpp
  run/Gpu.cpp
  run/InProcess.cpp
  run/Node.cpp
  run/Process.cpp
  run/Qemu.cpp
  run/Remote.cpp
  run/Runner.cpp
  LINK RnncCodegen RnncFrontend RnncPackage RnncPasses)

rnnc_executable(rnnc Main.cpp LINK RnncTool)
install(TARGETS rnnc)

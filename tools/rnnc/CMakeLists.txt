rnnc_embed_text(run/Guest.h
  kGuestSource run/Guest.c
  kXtensaRoutinesSource run/XtensaRoutines.c
  kNodeGuestSource run/Guest.mjs)
rnnc_embed_text(report/PageTemplate.h kReportPage report/Page.mustache)

# All but main(), so that unit tests can link it.
rnnc_library(RnncTool
  AxisNames.cpp
  Bench.cpp
  CallCost.cpp
  CallFlags.cpp
  Checker.cpp
  Chunks.cpp
  CommandLine.cpp
  Comparison.cpp
  Compile.cpp
  Depfile.cpp
  Errors.cpp
  Executable.cpp
  InputUnits.cpp
  Inspect.cpp
  Inspection.cpp
  LayerBound.cpp
  LayerSearch.cpp
  LayerTimes.cpp
  Loader.cpp
  LoaderWeights.cpp
  ManifestWeights.cpp
  MemoryFlags.cpp
  ModelFlags.cpp
  ModelName.cpp
  Operators.cpp
  PeakRate.cpp
  Precision.cpp
  RandomInputs.cpp
  Run.cpp
  StepBatchCheck.cpp
  StreamHint.cpp
  Survey.cpp
  Targets.cpp
  Ties.cpp
  TopClasses.cpp
  Verify.cpp
  VerifyOutput.cpp
  VerifySets.cpp
  WeightLayers.cpp
  Weights.cpp
  data/BatchAxes.cpp
  data/Collector.cpp
  data/Csv.cpp
  data/DataSets.cpp
  data/ExamplePlaces.cpp
  data/Examples.cpp
  data/GivenInputs.cpp
  data/Npy.cpp
  data/Npz.cpp
  data/Series.cpp
  data/Sound.cpp
  data/TensorFile.cpp
  data/UserData.cpp
  data/Wav.cpp
  report/Build.cpp
  report/Chart.cpp
  report/Diagram.cpp
  report/Drift.cpp
  report/Outline.cpp
  report/Page.cpp
  report/Report.cpp
  report/Tables.cpp
  run/CoreTimings.cpp
  run/Emulation.cpp
  run/Gpu.cpp
  run/InProcess.cpp
  run/Node.cpp
  run/Process.cpp
  run/Qemu.cpp
  run/Remote.cpp
  run/Runner.cpp
  run/Trace.cpp
  LINK RnncCodegen RnncFrontend RnncPackage RnncPasses)
set(libraries csv archive)
if(RNNC_STATIC)
  set(libraries libcsv.a libarchive.a libbz2.a liblzma.a libnettle.a libz.a
                libzstd.a)
endif()
foreach(name ${libraries})
  find_library(path_of_${name} ${name} REQUIRED NO_CACHE)
  target_link_libraries(RnncTool PRIVATE ${path_of_${name}})
endforeach()

target_link_libraries(RnncTool PRIVATE ${CMAKE_DL_LIBS})

rnnc_executable(rnnc Main.cpp LINK RnncTool)
if(RNNC_STATIC)
  # Where cmake/Install.cmake puts libsndfile. Only the old kind of path, which
  # the flag chooses, also serves the libraries that it needs in turn.
  set_target_properties(rnnc PROPERTIES
    INSTALL_RPATH $ORIGIN/../lib/rnnc BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(rnnc PRIVATE LINKER:--disable-new-dtags)
endif()
install(TARGETS rnnc)

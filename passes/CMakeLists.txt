set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Rnnc)
add_public_tablegen_target(RnncPassesGenerated)

rnnc_library(RnncPasses
  Balancing.cpp
  BatchStreams.cpp
  ChainSums.cpp
  DropUnreadOutputs.cpp
  ExpandLayers.cpp
  ExpandOuterProducts.cpp
  FoldZeroState.cpp
  FuseCell.cpp
  FuseDequantize.cpp
  FuseTransforms.cpp
  HoistInputProduct.cpp
  MarkSubnormals.cpp
  MergeEqual.cpp
  MergeScans.cpp
  MoveViews.cpp
  NarrowDoubles.cpp
  NarrowTables.cpp
  Pipelines.cpp
  QuantizedProducts.cpp
  RecognizeTransforms.cpp
  RerollChains.cpp
  Rewriting.cpp
  Rounding.cpp
  SinkBroadcasts.cpp
  SinkInputProduct.cpp
  Slicing.cpp
  Sources.cpp
  SplitScans.cpp
  UnrollScans.cpp
  WidenFunctions.cpp
  reroll/Cell.cpp
  reroll/Roll.cpp
  reroll/Search.cpp
  reroll/Step.cpp
  stream/BatchedScans.cpp
  stream/Clocks.cpp
  stream/Delays.cpp
  stream/Doubts.cpp
  stream/Draws.cpp
  stream/EmptyChunks.cpp
  stream/Frames.cpp
  stream/Histories.cpp
  stream/Outputs.cpp
  stream/Padding.cpp
  stream/Positions.cpp
  stream/Rates.cpp
  stream/Recurrences.cpp
  stream/States.cpp
  stream/Stream.cpp
  stream/Streamer.cpp
  stream/Windows.cpp
  DEPENDS RnncPassesGenerated
  LINK RnncIR)

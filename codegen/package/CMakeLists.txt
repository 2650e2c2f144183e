rnnc_embed_text(Embedded.h
  kHeaderTemplate Header.mustache
  kRuntimeHeader ${PROJECT_SOURCE_DIR}/runtime/rnnc_runtime.h)
rnnc_embed_text(web/Templates.h
  kModuleTemplate web/Module.mustache
  kDeclarationsTemplate web/Declarations.mustache)

rnnc_library(RnncPackage
  Bounds.cpp
  Header.cpp
  Manifest.cpp
  Package.cpp
  RuntimeMembers.cpp
  Text.cpp
  web/WebPackage.cpp
  DEPENDS RnncRuntimeObjects
  LINK RnncCodegen RnncFiles RnncIR RnncLink)

# rnnc carries these two files inside itself, so that it runs from anywhere.
set(header_template ${CMAKE_CURRENT_SOURCE_DIR}/Header.mustache)
set(runtime_header ${PROJECT_SOURCE_DIR}/runtime/rnnc_runtime.h)
file(READ ${header_template} HEADER_TEMPLATE)
file(READ ${runtime_header} RUNTIME_HEADER)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${header_template} ${runtime_header})
configure_file(Embedded.h.in Embedded.h @ONLY)

file(READ web/Module.mustache MODULE_TEMPLATE)
file(READ web/Declarations.mustache DECLARATIONS_TEMPLATE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             web/Module.mustache web/Declarations.mustache)
configure_file(web/Templates.h.in web/Templates.h @ONLY)

rnnc_library(RnncPackage
  Bounds.cpp
  Header.cpp
  Manifest.cpp
  OutputFolder.cpp
  Package.cpp
  RuntimeMembers.cpp
  Text.cpp
  web/WebPackage.cpp
  DEPENDS RnncRuntimeObjects
  LINK RnncCodegen RnncIR RnncLink)

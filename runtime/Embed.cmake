# Writes OBJECT.inc, a row of the table in codegen/package/RuntimeMembers.cpp.
file(READ ${OBJECT} digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
file(WRITE ${OBJECT}.inc "{\"${NAME}.o\", \"${TRIPLE}\", [] {
  alignas(16) static constexpr char kBytes[] = \"${bytes}\";
  return llvm::StringRef(kBytes, sizeof kBytes - 1);
}},
")

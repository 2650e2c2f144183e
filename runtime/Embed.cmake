# Writes OBJECT.inc, a row of the table in codegen/package/RuntimeMembers.cpp.
file(READ ${OBJECT} digits HEX)
file(SIZE ${OBJECT} size)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
file(WRITE ${OBJECT}.inc
     "{\"${NAME}.o\", \"${TRIPLE}\", {\"${bytes}\", ${size}}},\n")

// Parsers and printers that the dialect's type, attributes and operations
// share.

#ifndef RNNC_IR_DIALECT_SYNTAX_H
#define RNNC_IR_DIALECT_SYNTAX_H

#include "ir/dialect/Ops.h"

namespace rnnc {

// The custom directives of the assembly formats.
ParseResult parseExtent(AsmParser &parser, Extent &extent);
void printExtent(AsmPrinter &printer, const Extent &extent);
ParseResult parseShape(AsmParser &parser, Shape &shape);
void printShape(AsmPrinter &printer, ArrayRef<Extent> shape);
ParseResult parseConstantValue(AsmParser &parser, ElementsAttr &value,
                               Type &type);
void printConstantValue(AsmPrinter &printer, Operation *op, ElementsAttr value,
                        Type type);
/// The type of a contraction's `rhs` follows from the rest, and is not written.
ParseResult
parseRightFactor(AsmParser &parser,
                 const std::optional<OpAsmParser::UnresolvedOperand> &scale,
                 Type lhs, Type &rhs);
inline void printRightFactor(AsmPrinter &, Operation *, Value, Type, Type) {}

} // namespace rnnc

#endif // RNNC_IR_DIALECT_SYNTAX_H

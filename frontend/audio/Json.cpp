#include "frontend/audio/Json.h"

#include "ir/Spelling.h"

#include "llvm/Support/ConvertUTF.h"

#include <cmath>

namespace rnnc {

namespace json = llvm::json;
using llvm::ArrayRef;
using llvm::StringRef;
using llvm::Twine;

// These lie far above what real files need.
constexpr size_t kMostJsonBytes = 1 << 28;
constexpr int64_t kMostJsonDepth = 100, kMostJsonValues = 10'000'000,
                  kMostJsonObjects = 50'000, kMostLayerSize = 65'536;

/// LLVM's parser has no limits: it recurses, and takes kilobytes for an object.
/// This also finds the faults that have a better explanation than the parser's.
static llvm::Error surveyJson(StringRef text) {
  int64_t depth = 0, values = 0, objects = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (isInString) {
      at += c == '\\';
      isInString = c != '"';
      continue;
    }
    isInString = c == '"';
    depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    values += c == ',' || c == '[';
    objects += c == '{';
    if (depth > kMostJsonDepth)
      return makeError("the JSON nests deeper than the limit of {0}",
                       kMostJsonDepth);
    if (values > kMostJsonValues || objects > kMostJsonObjects)
      return makeError("the JSON has more than the limit of {0:N} values or "
                       "{1:N} objects",
                       kMostJsonValues, kMostJsonObjects);
    if ((c == 'N' && text.substr(at).starts_with("NaN")) ||
        (c == 'I' && text.substr(at).starts_with("Infinity")))
      return makeError("line {0} has {1}, which JSON does not allow; the "
                       "training may have diverged",
                       text.take_front(at).count('\n') + 1,
                       c == 'N' ? "NaN" : "Infinity");
  }
  if (depth > 0)
    return makeError("the JSON ends before its brackets close, so the file is "
                     "truncated; copy or export it again");
  return llvm::Error::success();
}

llvm::Expected<json::Value> parseJsonFile(StringRef bytes) {
  if (bytes.size() > kMostJsonBytes)
    return makeError("the file is larger than the limit of {0} MiB for JSON",
                     kMostJsonBytes >> 20);
  std::string decoded;
  if (const ArrayRef<char> all(bytes.data(), bytes.size());
      llvm::hasUTF16ByteOrderMark(all) && all.size() % 2 == 0 &&
      llvm::convertUTF16ToUTF8String(all, decoded))
    bytes = decoded;
  bytes.consume_front("\xef\xbb\xbf");
  if (!bytes.ltrim().starts_with("{"))
    return makeError("a file with this extension must hold a JSON object, but "
                     "this one does not start with '{{'");
  if (llvm::Error error = surveyJson(bytes))
    return error;
  // Only an author's name or the like can be in another encoding.
  llvm::Expected<json::Value> root = json::isUTF8(bytes)
                                         ? json::parse(bytes)
                                         : json::parse(json::fixUTF8(bytes));
  if (!root)
    return makeError("the JSON is damaged at {0}",
                     llvm::toString(root.takeError()));
  return root;
}

JsonField JsonField::operator[](StringRef key) const {
  if (*this && !isObject())
    refuseValue("must be an object");
  JsonField member = *this;
  member.value = isObject() ? value->getAsObject()->get(key) : nullptr;
  member.path += (path.empty() ? "" : ".") + key.str();
  return member;
}

JsonField JsonField::at(size_t index) const {
  if (!isList())
    refuseValue("must be a list");
  JsonField element = *this;
  element.value =
      index < countElements() ? &(*value->getAsArray())[index] : nullptr;
  element.path += "[" + std::to_string(index) + "]";
  return element;
}

size_t JsonField::countElements() const {
  return isList() ? value->getAsArray()->size() : 0;
}

size_t JsonField::getLength(size_t most) const {
  if (const size_t length = countElements(); length >= 1 && length <= most)
    return length;
  refuseValue("must be a list of 1 to " + Twine(most));
  return 0;
}

int64_t JsonField::getInteger(int64_t least, int64_t most) const {
  if (const auto number = value ? value->getAsNumber() : std::nullopt;
      number && *number >= static_cast<double>(least) &&
      *number <= static_cast<double>(most) && *number == std::floor(*number))
    return static_cast<int64_t>(*number);
  refuseValue(least == most ? "must be " + std::to_string(least)
                            : llvm::formatv("must be a whole number from {0} "
                                            "to {1}",
                                            least, most)
                                  .str());
  return least;
}

int64_t JsonField::getSize() const { return getInteger(1, kMostLayerSize); }

bool JsonField::getBool() const {
  if (isNumber())
    return getInteger(0, 1) == 1;
  if (const auto flag = value ? value->getAsBoolean() : std::nullopt)
    return *flag;
  refuseValue("must be true or false");
  return false;
}

static std::optional<float> getFiniteFloat(const json::Value &value) {
  const std::optional<double> number = value.getAsNumber();
  if (!number || !std::isfinite(static_cast<float>(*number)))
    return std::nullopt;
  return static_cast<float>(*number);
}

float JsonField::getFloat() const {
  if (const auto number = value ? getFiniteFloat(*value) : std::nullopt)
    return *number;
  refuseValue("must be a number that float32 can hold");
  return 0;
}

StringRef JsonField::getString() const {
  if (const auto text = value ? value->getAsString() : std::nullopt)
    return *text;
  refuseValue("must be a string");
  return "";
}

bool JsonField::appendFloats(ArrayRef<int64_t> shape,
                             std::vector<float> &floats) const {
  if (!isList() || static_cast<int64_t>(countElements()) != shape.front()) {
    refuseValue("must be a list of " + Twine(shape.front()) +
                " to fit the layer's sizes");
    return false;
  }
  for (const auto &[index, element] : llvm::enumerate(*value->getAsArray())) {
    if (shape.size() > 1) {
      if (!at(index).appendFloats(shape.drop_front(), floats))
        return false;
    } else if (const std::optional<float> number = getFiniteFloat(element)) {
      floats.push_back(*number);
    } else {
      at(index).getFloat();
      return false;
    }
  }
  return true;
}

std::vector<float> JsonField::getFloats(ArrayRef<int64_t> shape) const {
  std::vector<float> floats;
  if (!problem->empty() || !appendFloats(shape, floats))
    floats.clear();
  return floats;
}

void JsonField::expectKeys(ArrayRef<StringRef> known) const {
  if (!isObject())
    return refuseValue("must be an object");
  // The first in alphabetical order, since the object has none of its own.
  std::optional<StringRef> unknown;
  for (const auto &member : *value->getAsObject())
    if (const StringRef key = member.first;
        !llvm::is_contained(known, key) && (!unknown || key < *unknown))
      unknown = key;
  if (unknown)
    refuse("has " + quote(*unknown) + ", which is not supported");
}

void JsonField::refuse(const Twine &text) const {
  if (problem->empty())
    *problem = (path + " " + text).str();
}

void JsonField::refuseValue(const Twine &why) const {
  if (!problem->empty())
    return;
  if (!value)
    return refuse("is missing");
  const std::string found = isObject() ? "an object"
                            : isList()
                                ? "a list of " + std::to_string(countElements())
                            : isString() ? quote(*value->getAsString())
                                         : llvm::formatv("{0}", *value).str();
  refuse("is " + found + ", but " + why);
}

} // namespace rnnc

// Reads a JSON file that nobody has checked.

#ifndef RNNC_FRONTEND_AUDIO_JSON_H
#define RNNC_FRONTEND_AUDIO_JSON_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/JSON.h"

namespace rnnc {

/// Takes UTF-8, with or without a byte order mark, and UTF-16 with one.
llvm::Expected<llvm::json::Value> parseJsonFile(llvm::StringRef bytes);

/// A place in a JSON file. A getter that finds nothing or the wrong thing there
/// gives a harmless value, and keeps the file's first problem in `problem`. So
/// a reader goes straight on, and looks at that string once at the end.
class JsonField {
public:
  JsonField(const llvm::json::Value &root, std::string &problem)
      : value(&root), problem(&problem) {}

  /// A member of an object, or an element of a list. It need not exist.
  JsonField operator[](llvm::StringRef key) const;
  JsonField at(size_t index) const;

  /// A null counts as absent.
  explicit operator bool() const { return value && !value->getAsNull(); }
  bool isObject() const { return value && value->getAsObject(); }
  bool isList() const { return value && value->getAsArray(); }
  bool isString() const { return value && value->getAsString(); }
  bool isNumber() const { return value && value->getAsNumber(); }

  /// The length of a list, which must be at least 1 and at most `most`.
  size_t getLength(size_t most) const;
  /// 0 for anything but a list.
  size_t countElements() const;
  int64_t getInteger(int64_t least, int64_t most) const;
  /// A number of units, channels or taps.
  int64_t getSize() const;
  /// Also takes 0 and 1.
  bool getBool() const;
  float getFloat() const;
  llvm::StringRef getString() const;
  /// The numbers of nested lists with these lengths, or none after a problem.
  std::vector<float> getFloats(llvm::ArrayRef<int64_t> shape) const;

  /// Refuses an object that has any other key.
  void expectKeys(llvm::ArrayRef<llvm::StringRef> known) const;
  /// `text` follows the field's path, as in "config.channels is missing".
  void refuse(const llvm::Twine &text) const;
  /// Refuses the field's value, as in "config.gated is 3, but " and `why`.
  void refuseValue(const llvm::Twine &why) const;

private:
  bool appendFloats(llvm::ArrayRef<int64_t> shape,
                    std::vector<float> &floats) const;

  const llvm::json::Value *value;
  std::string *problem;
  std::string path;
};

} // namespace rnnc

#endif // RNNC_FRONTEND_AUDIO_JSON_H

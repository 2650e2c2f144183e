#include "frontend/CName.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"

namespace rnnc {

/// The keywords of C23 and C++20, the macros of the standard headers that could
/// be a tensor's name, those that compilers, Windows, Arduino and Qt define,
/// and what every object has in JavaScript.
constexpr StringLiteral kReserved =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch "
    "char class co_await co_return co_yield compl concept const const_cast "
    "consteval constexpr constinit continue decltype default delete do double "
    "dynamic_cast else enum explicit export extern false float for friend goto "
    "if inline int long mutable namespace new noexcept not not_eq nullptr "
    "operator or or_eq private protected public register reinterpret_cast "
    "requires restrict return short signed sizeof static static_assert "
    "static_cast struct switch template this thread_local throw true try "
    "typedef typeid typename typeof typeof_unqual union unsigned using virtual "
    "void volatile while xor xor_eq "
    "assert complex errno imaginary noreturn offsetof stderr stdin stdout "
    "BUFSIZ DOMAIN EDOM EOF ERANGE FILE HUGE_VAL I INFINITY NAN NDEBUG NULL "
    "OVERFLOW UNDERFLOW "
    "far i386 interface linux near small unix DEBUG ERROR FALSE IN OUT TRUE "
    "HIGH INPUT LOW OUTPUT PI emit foreach forever signals slots "
    "constructor hasOwnProperty isPrototypeOf propertyIsEnumerable "
    "toLocaleString toString valueOf "
    "dims";

static bool isReserved(StringRef name) {
  // The type names and limits of <stdint.h>, and the runtime's own names.
  static const llvm::Regex kPattern(
      "^((u?int|char)[a-z_0-9]*_t|(size|ptrdiff|wchar)_t|"
      "(U?INT|SIZE|PTRDIFF|U?L?LONG|U?SHRT|[SUW]?CHAR|WINT|SIG_ATOMIC|FLT|DBL)"
      "[A-Z_0-9]*_(MIN|MAX|WIDTH)|"
      "(rnnc|RNNC)_.*[^_])$");
  return llvm::is_contained(llvm::split(kReserved, ' '), name) ||
         kPattern.match(name);
}

bool isUsableCName(StringRef name) {
  return !name.empty() && llvm::isAlpha(name[0]) && !name.contains("__") &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; }) &&
         !isReserved(name);
}

static std::string clean(StringRef name, StringRef prefix) {
  SmallVector<StringRef> words;
  while (!(name = name.drop_until(llvm::isAlnum)).empty()) {
    words.push_back(name.take_while(llvm::isAlnum));
    name = name.drop_front(words.back().size());
  }
  if (words.empty() || llvm::isDigit(words[0][0]))
    words.insert(words.begin(), prefix);
  return llvm::join(words, "_");
}

void assignCNames(ArrayRef<Naming> namings) {
  llvm::StringSet<> taken;
  for (const Naming &naming : namings)
    taken.insert(naming.cName);
  for (auto [name, prefix, cName] : namings)
    if (cName.empty() && isUsableCName(name) && taken.insert(name).second)
      cName = name;
  for (auto [name, prefix, cName] : namings) {
    if (!cName.empty())
      continue;
    const std::string stem = clean(name, prefix);
    cName = isReserved(stem) ? stem + "_" : stem;
    for (int count = 2; !taken.insert(cName).second; ++count)
      cName = stem + "_" + std::to_string(count);
  }
}

} // namespace rnnc

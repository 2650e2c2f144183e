#include "codegen/emit/BlobContents.h"

#include "codegen/emit/WeightsBlob.h"
#include "ir/eval/Element.h"
#include "ir/eval/HostArray.h"
#include "passes/Rounding.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/xxhash.h"

#include <cmath>

namespace json = llvm::json;

namespace rnnc {

using Form = Derivation::Form;
constexpr StringLiteral kFormNames[] = {"copy", "f16", "int8", "int8 swapped",
                                        "int8 paired"};

static std::vector<char> convertFloatBytes(ArrayRef<char> bytes, DType from,
                                           DType to) {
  const int64_t count = static_cast<int64_t>(bytes.size()) / getBytes(from);
  return HostArray::borrow(from, bytes.data(), count).copy(to).bytes;
}

/// Names a constant by its probe values, which no schedule has touched. Doubles
/// count as the floats that the first release stored. Lone numbers can be equal
/// by chance, so their origins count too.
static std::string digestProbe(const Buffer &constant) {
  auto hash = [](ArrayRef<char> bytes) {
    return llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
  };
  const uint64_t digest =
      constant.element.isF64()
          ? hash(convertFloatBytes(constant.data, DType::Float64,
                                   DType::Float32))
          : hash(constant.data);
  return formatDigest(digest +
                      (constant.data.size() == constant.getElementBytes()
                           ? constant.externalOrigin
                           : 0));
}

/// Room for the longest window of an STFT that the first release took.
constexpr size_t kHeadBytes = 4096 * sizeof(double);

/// The stored values of a constant; empty if there are none. The first release
/// kept the window of an STFT only as the first row of its table.
static ArrayRef<char> findStored(const StoredWeights &weights,
                                 const Buffer &constant) {
  if (const auto found = weights.arrays.find(digestProbe(constant));
      found != weights.arrays.end())
    return found->second;
  const size_t size = constant.data.size();
  for (const auto &[digest, head] : weights.heads)
    if (size > constant.getElementBytes() &&
        ArrayRef(head).take_front(size) == constant.data)
      return ArrayRef(weights.arrays.at(digest)).take_front(size);
  return {};
}

void StoredWeights::restore(Plan &plan) const {
  for (Buffer &buffer : plan.buffers) {
    if (!buffer.externalOrigin)
      continue;
    const ArrayRef<char> stored = findStored(*this, buffer);
    if (stored.size() == buffer.data.size())
      buffer.data = stored;
    else if (buffer.element.isF64() && 2 * stored.size() == buffer.data.size())
      buffer.data = plan.storage.emplace_back(
          convertFloatBytes(stored, DType::Float32, DType::Float64));
    else
      buffer.data = plan.storage.emplace_back(buffer.data.size(), filler);
  }
}

BlobContents
BlobContents::describe(const llvm::MapVector<Buffer *, int64_t> &offsets,
                       int64_t bytes) {
  BlobContents contents{{{bytes}}, {}};
  DenseMap<Buffer *, int64_t> numbers;
  llvm::StringMap<int64_t> byDigest;
  auto getNumber = [&](Buffer *buffer) {
    auto [entry, isNew] = numbers.try_emplace(buffer, contents.arrays.size());
    const std::string digest =
        isNew && buffer->externalOrigin ? digestProbe(*buffer) : "";
    if (!digest.empty())
      entry->second = byDigest.try_emplace(digest, entry->second).first->second;
    if (entry->second == static_cast<int64_t>(contents.arrays.size()))
      contents.arrays.push_back(
          {static_cast<int64_t>(buffer->data.size()), digest,
           buffer->data.take_front(digest.empty() ? 0 : kHeadBytes).vec()});
    return entry->second;
  };
  auto locate = [&](const Ref &ref, int64_t unit) {
    const bool isInBlob =
        offsets.contains(ref.buffer) && !ref.buffer->externalOrigin;
    Place place{isInBlob ? 0 : getNumber(ref.buffer),
                ref.layout.offset.getStatic() * unit +
                    (isInBlob ? offsets.lookup(ref.buffer) : 0)};
    for (const Extent &stride : ref.layout.strides)
      place.push_back(stride.getStatic() * unit);
    return place;
  };

  // Rounded arrays are put together before they are widened. Exact copies come
  // last, since a constant may be stored in both ways.
  std::vector<Piece> rounded, exact;
  llvm::SetVector<Buffer *> found(llvm::from_range, offsets.keys());
  for (size_t next = 0; next < found.size(); ++next) {
    Buffer *buffer = found[next];
    if (buffer->externalOrigin && offsets.contains(buffer))
      exact.push_back({"copy",
                       {static_cast<int64_t>(buffer->data.size())},
                       {0, offsets.lookup(buffer), 1},
                       {getNumber(buffer), 0, 1}});
    for (const Derivation &part : buffer->madeOf) {
      if (part.form == Form::Summary)
        continue;
      found.insert(part.source.buffer);
      const int64_t size = part.source.buffer->getElementBytes();
      const int64_t unit = part.form == Form::Copy   ? size
                           : part.form == Form::Half ? 2
                                                     : 1;
      Piece piece{kFormNames[llvm::to_underlying(part.form)].str(),
                  {part.shape.begin(), part.shape.end()},
                  locate({buffer, part.stored}, unit),
                  locate(part.source, size)};
      if (part.scales)
        piece.scales = locate(part.scales, sizeof(float));
      if (part.shifts)
        piece.shifts = locate(part.shifts, 1);
      if (part.form == Form::Copy) {
        piece.shape.push_back(size);
        piece.stored.push_back(1);
        piece.source.push_back(1);
      }
      (part.form != Form::Copy              ? rounded
       : part.source.buffer->externalOrigin ? exact
                                            : contents.pieces)
          .push_back(std::move(piece));
    }
  }
  llvm::append_range(contents.pieces, llvm::concat<Piece>(rounded, exact));
  return contents;
}

/// Undoes the swapping and pairing of bytes, for the weight that belongs at
/// `at`.
static int readByte(ArrayRef<char> bytes, int64_t at, Form form) {
  if (form != Form::Byte && (at % 4 == 1 || at % 4 == 2))
    at ^= 3;
  const bool hasLent = form == Form::PairedByte && at % 2 &&
                       static_cast<int8_t>(bytes[at - 1]) < 0;
  return static_cast<int8_t>(bytes[at]) + hasLent;
}

static bool undoPiece(const BlobContents::Piece &piece,
                      MutableArrayRef<std::vector<char>> memory) {
  const auto *name = llvm::find(kFormNames, piece.form);
  const auto form = static_cast<Form>(name - kFormNames);
  SmallVector<Layout> layouts;
  SmallVector<MutableArrayRef<char>> arrays;
  // Adds a place if it lies inside its array. The bounds are doubles, which a
  // damaged manifest cannot make overflow.
  auto add = [&](ArrayRef<int64_t> place, int64_t width) {
    if (place.size() != piece.shape.size() + 2 ||
        static_cast<size_t>(place[0]) >= memory.size())
      return false;
    double low = place[1], high = low + width, count = 1;
    for (auto [extent, stride] : llvm::zip(piece.shape, place.drop_front(2))) {
      (stride < 0 ? low : high) += 1.0 * stride * (extent - 1.0);
      count *= extent < 1 ? INFINITY : extent;
    }
    layouts.push_back({place[1], toShape(place.drop_front(2))});
    arrays.push_back(memory[place[0]]);
    return low >= 0 && high <= arrays.back().size() &&
           count <= arrays[0].size();
  };
  const bool hasShifts = !piece.shifts.empty();
  if (name == std::end(kFormNames) ||
      !add(piece.stored, form == Form::Half ? 2 : 1) ||
      !add(piece.source, form == Form::Copy ? 1 : sizeof(float)) ||
      (form >= Form::Byte && (!add(piece.scales, sizeof(float)) ||
                              (hasShifts && !add(piece.shifts, 1)))))
    return false;

  forEachPosition(piece.shape, layouts, [&](ArrayRef<int64_t> at) {
    if (form == Form::Copy) {
      arrays[1][at[1]] = arrays[0][at[0]];
      return;
    }
    double weight = 0;
    if (form == Form::Half)
      weight = loadElement(DType::Float16, &arrays[0][at[0]], 0).real;
    else if (const char shift = hasShifts ? arrays[3][at[3]] : '\0';
             shift != kVoidShift)
      weight =
          std::ldexp(readByte(arrays[0], at[0], form) *
                         loadElement(DType::Float32, &arrays[2][at[2]], 0).real,
                     -shift);
    storeElement(DType::Float32, &arrays[1][at[1]], 0,
                 Element::fromReal(weight));
  });
  return true;
}

std::optional<StoredWeights> BlobContents::unpack(ArrayRef<char> blob,
                                                  char filler) const {
  // A damaged manifest must not exhaust the memory. Unpacking makes the weights
  // a few times larger, and a library may read only a part of a constant.
  int64_t room = 16 * static_cast<int64_t>(blob.size()) + (1 << 30);
  std::vector<std::vector<char>> memory;
  for (const Array &array : arrays) {
    if (array.bytes < 0 || (room -= array.bytes) < 0)
      return std::nullopt;
    // A blob may lack its shifts, which then are zeros. Swapping reads whole
    // words.
    std::vector<char> &bytes =
        memory.empty() ? memory.emplace_back(blob.begin(), blob.end())
                       : memory.emplace_back(array.bytes, filler);
    bytes.resize(llvm::alignTo(array.bytes, 4));
  }
  if (!llvm::all_of(
          pieces, [&](const Piece &piece) { return undoPiece(piece, memory); }))
    return std::nullopt;
  StoredWeights weights{{}, filler};
  for (auto [array, bytes] : llvm::zip(arrays, memory)) {
    bytes.resize(array.bytes);
    if (array.digest.empty())
      continue;
    weights.arrays[array.digest] = std::move(bytes);
    weights.heads[array.digest] = array.head;
  }
  return weights;
}

json::Value toJSON(const BlobContents::Array &array) {
  return json::Object{{"bytes", array.bytes}, {"digest", array.digest}};
}

json::Value toJSON(const BlobContents::Piece &piece) {
  json::Object object{{"form", piece.form},
                      {"shape", piece.shape},
                      {"stored", piece.stored},
                      {"source", piece.source}};
  if (!piece.scales.empty())
    object["scales"] = piece.scales;
  if (!piece.shifts.empty())
    object["shifts"] = piece.shifts;
  return object;
}

bool fromJSON(const json::Value &value, BlobContents::Array &array,
              json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("bytes", array.bytes) &&
         fields.map("digest", array.digest);
}

bool fromJSON(const json::Value &value, BlobContents::Piece &piece,
              json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("form", piece.form) &&
         fields.map("shape", piece.shape) &&
         fields.map("stored", piece.stored) &&
         fields.map("source", piece.source) &&
         fields.mapOptional("scales", piece.scales) &&
         fields.mapOptional("shifts", piece.shifts);
}

} // namespace rnnc

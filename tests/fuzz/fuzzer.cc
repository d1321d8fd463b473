// libFuzzer's entry points, for the reader that FGC_READER names.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "google/protobuf/io/coded_stream.h"
#include "tests/fuzz/readers.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace fgc::fuzz {
namespace {

const Reader& Chosen() {
  static const Reader& chosen = []() -> const Reader& {
    const char* name = std::getenv("FGC_READER");
    const auto found = std::ranges::find(Readers(), name != nullptr ? name : "", &Reader::name);
    CHECK(found != Readers().end()) << "FGC_READER names no reader; use `./dev fuzz`";
    return *found;
  }();
  return chosen;
}

std::string Varint(uint64_t number) {
  std::array<uint8_t, 10> bytes{};
  return {bytes.data(), google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes.data())};
}

struct Field {
  enum Kind : uint8_t { kNumber = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };

  uint32_t tag;
  std::string contents;

  uint32_t kind() const { return tag % 8; }
  std::string Encoded() const { return Varint(tag) + (kind() == kSized ? Varint(contents.size()) : "") + contents; }
};

// The result is empty unless the bytes are a protocol buffer.
std::vector<Field> FieldsOf(const std::string& bytes) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<Field> fields;
  while (stream.CurrentPosition() < std::ssize(bytes)) {
    Field& field = fields.emplace_back(Field{stream.ReadTag()});
    uint64_t number = field.kind() == Field::kFourBytes ? 4 : 8;
    const bool is_fixed = field.kind() == Field::kFourBytes || field.kind() == Field::kEightBytes;
    const bool has_number = field.kind() == Field::kNumber || field.kind() == Field::kSized;
    if (field.tag < 8 || !(is_fixed || (has_number && stream.ReadVarint64(&number)))) return {};
    if (field.kind() == Field::kNumber) {
      field.contents = Varint(number);
    } else if (number > bytes.size() || !stream.ReadString(&field.contents, static_cast<int>(number))) {
      return {};
    }
  }
  return fields;
}

// Changes one field, however deep, and mends the lengths around it. Most plain mutations would not get past the
// decoder.
std::string Mutated(std::string bytes, std::mt19937& random) {
  std::vector<Field> fields = FieldsOf(bytes);
  if (fields.empty()) {
    const size_t size = bytes.size();
    bytes.resize(size + random() % 2 * 16 + (size == 0 ? 1 : 0));
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }
  std::vector<double> sizes;
  for (const Field& field : fields) sizes.push_back(static_cast<double>(field.contents.size() + 8));
  const auto field = fields.begin() + std::discrete_distribution(sizes.begin(), sizes.end())(random);
  const Field other = fields[random() % fields.size()];
  if (const auto choice = random() % 24; choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(field, other);
  } else if (choice <= 3 && other.kind() == field->kind()) {
    field->contents = other.contents;
  } else if (field->kind() == Field::kNumber) {
    field->contents = Varint(random() % 4 == 0 ? uint64_t{1} << random() % 64 : random() % 40 - 3);
  } else {
    field->contents = Mutated(field->contents, random);
  }
  bytes.clear();
  for (const Field& each : fields) bytes += each.Encoded();
  return bytes;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if (!Chosen().is_protobuf || seed % 8 == 0) return LLVMFuzzerMutate(data, size, room);
  std::mt19937 random(seed);
  return Mutated({data, data + size}, random).copy(reinterpret_cast<char*>(data), room);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Chosen().read({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace fgc::fuzz

#include "infiniband_exporter/formats/cbor.h"

#include <cbor.h>

#include <cmath>
#include <limits>

namespace ibx::formats {

unsigned char* CborWriter::room_for(std::size_t size) {
  constexpr std::size_t kSpare = 256;
  if (used_ + size > buffer_.size()) buffer_.resize(used_ + size + kSpare);
  return reinterpret_cast<unsigned char*>(buffer_.data()) + used_;
}

template <class Encode, class... Value>
void CborWriter::head(Encode encode, Value... value) {
  constexpr std::size_t kLongestHead = 9;
  used_ += encode(value..., room_for(kLongestHead), kLongestHead);
}

void CborWriter::null() { head(cbor_encode_null); }
void CborWriter::boolean(bool value) { head(cbor_encode_bool, value); }
void CborWriter::natural(std::uint64_t value) { head(cbor_encode_uint, value); }
void CborWriter::array(std::size_t size) { head(cbor_encode_array_start, size); }

void CborWriter::integer(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  value < 0 ? head(cbor_encode_negint, ~bits) : natural(bits);
}

void CborWriter::real(double value) {
  const bool fits = std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) == value;
  fits ? head(cbor_encode_single, static_cast<float>(value)) : head(cbor_encode_double, value);
}

void CborWriter::text(std::string_view text) {
  head(cbor_encode_string_start, text.size());
  used_ += text.copy(reinterpret_cast<char*>(room_for(text.size())), text.size());
}

void CborWriter::bytes(std::string_view bytes) {
  head(cbor_encode_bytestring_start, bytes.size());
  used_ += bytes.copy(reinterpret_cast<char*>(room_for(bytes.size())), bytes.size());
}

std::string CborWriter::take() {
  buffer_.resize(used_);
  return std::move(buffer_);
}

struct CborReader::Item {
  enum class Kind : std::uint8_t { other, null, natural, negative, real, text, bytes, array };

  template <Kind kKind, class Number>
  static void take_number(void* item, Number number) {
    *static_cast<Item*>(item) = {kKind, kKind == Kind::negative ? ~std::uint64_t{number} : number};
  }

  template <class Real>
  static void take_real(void* item, Real real) {
    *static_cast<Item*>(item) = {.kind = Kind::real, .real = real};
  }

  template <Kind kKind, class Size>
  static void take_string(void* item, cbor_data data, Size size) {
    *static_cast<Item*>(item) = {.kind = kKind, .string = {reinterpret_cast<const char*>(data), size}};
  }

  static cbor_callbacks callbacks() noexcept {
    cbor_callbacks on = cbor_empty_callbacks;
    on.uint8 = take_number<Kind::natural>;
    on.uint16 = take_number<Kind::natural>;
    on.uint32 = take_number<Kind::natural>;
    on.uint64 = take_number<Kind::natural>;
    on.boolean = take_number<Kind::natural>;
    on.negint8 = take_number<Kind::negative>;
    on.negint16 = take_number<Kind::negative>;
    on.negint32 = take_number<Kind::negative>;
    on.negint64 = take_number<Kind::negative>;
    on.array_start = take_number<Kind::array>;
    on.float2 = on.float4 = take_real;
    on.float8 = take_real;
    on.string = take_string<Kind::text>;
    on.byte_string = take_string<Kind::bytes>;
    on.null = [](void* item) { static_cast<Item*>(item)->kind = Kind::null; };
    return on;
  }

  const Item& as(Kind wanted) const {
    if (kind != wanted) throw CborError("a value is of the wrong kind");
    return *this;
  }

  Kind kind = Kind::other;
  std::uint64_t number = 0;
  double real = 0;
  std::string_view string{};
};

CborReader::Item CborReader::next() {
  static const cbor_callbacks callbacks = Item::callbacks();
  Item item;
  const cbor_decoder_result result =
      cbor_stream_decode(reinterpret_cast<cbor_data>(rest_.data()), rest_.size(), &callbacks, &item);
  if (result.status != CBOR_DECODER_FINISHED || item.kind == Item::Kind::other)
    throw CborError("a value is damaged or cut short");
  rest_.remove_prefix(result.read);
  // Each item takes a byte at least, so a damaged size cannot ask for all memory.
  if (item.kind == Item::Kind::array && item.number > rest_.size()) throw CborError("a list is cut short");
  return item;
}

std::uint64_t CborReader::integer() {
  const Item item = next();
  return item.kind == Item::Kind::negative ? item.number : item.as(Item::Kind::natural).number;
}

double CborReader::real() { return next().as(Item::Kind::real).real; }
std::string_view CborReader::text() { return next().as(Item::Kind::text).string; }
std::string_view CborReader::bytes() { return next().as(Item::Kind::bytes).string; }
std::size_t CborReader::array() { return next().as(Item::Kind::array).number; }

bool CborReader::skip_null() {
  CborReader ahead = *this;
  const bool is_null = ahead.next().kind == Item::Kind::null;
  if (is_null) *this = ahead;
  return is_null;
}

void CborReader::skip(std::size_t count) {
  for (; count > 0; --count) {
    if (const Item item = next(); item.kind == Item::Kind::array) count += item.number;
  }
}

}  // namespace ibx::formats

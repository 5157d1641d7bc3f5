#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

// libcbor's streaming interface, one item at a time. A tree of items would take ten times as long on a large fabric.
namespace ibx::formats {

class CborWriter {
 public:
  template <class Scalar>
  void scalar(Scalar value) {
    if constexpr (std::is_enum_v<Scalar>) {
      scalar(static_cast<std::underlying_type_t<Scalar>>(value));
    } else if constexpr (std::is_same_v<Scalar, bool>) {
      boolean(value);
    } else if constexpr (std::is_floating_point_v<Scalar>) {
      real(value);
    } else if constexpr (std::is_signed_v<Scalar>) {
      integer(value);
    } else {
      natural(value);
    }
  }
  void null();
  void text(std::string_view text);
  void bytes(std::string_view bytes);
  void array(std::size_t size);  // Its items follow.

  std::string take();

 private:
  void boolean(bool value);
  void real(double value);
  void integer(std::int64_t value);
  void natural(std::uint64_t value);
  unsigned char* room_for(std::size_t size);
  template <class Encode, class... Value>
  void head(Encode encode, Value... value);

  std::string buffer_;
  std::size_t used_ = 0;
};

struct CborError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each function takes the next item, and throws CborError if that is of another kind or cut short.
class CborReader {
 public:
  explicit CborReader(std::string_view bytes) : rest_(bytes) {}

  template <class Scalar>
  Scalar scalar() {
    if constexpr (std::is_floating_point_v<Scalar>) {
      return static_cast<Scalar>(real());
    } else {
      return static_cast<Scalar>(integer());
    }
  }
  std::string_view text();
  std::string_view bytes();
  std::size_t array();  // How many items follow.
  bool skip_null();     // False, and nothing is taken, if the next item is no null.
  void skip(std::size_t count);

  bool has_ended() const { return rest_.empty(); }

 private:
  struct Item;

  Item next();
  std::uint64_t integer();  // A negative one wraps around, and a boolean is 0 or 1.
  double real();

  std::string_view rest_;
};

}  // namespace ibx::formats

#pragma once

#include <libmnl/libmnl.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

// A thin layer over libmnl.
namespace ibx::host::netlink {

using Bytes = std::span<const std::uint8_t>;

struct Attribute {
  std::uint16_t type = 0;
  Bytes payload;

  std::string text() const;

  template <class Value>
  std::optional<Value> as() const {
    if (payload.size() < sizeof(Value)) return std::nullopt;
    Value value{};
    std::memcpy(&value, payload.data(), sizeof value);
    return value;
  }
};

// Stops at the first one that is malformed.
std::vector<Attribute> attributes_in(Bytes bytes);

// The first of this type; one with no payload if there is none.
Attribute find(Bytes bytes, std::uint16_t type);

class Message {
 public:
  Message(std::uint16_t type, std::uint16_t flags);
  // For a family of generic netlink. Its replies come without their generic header.
  Message(const char* family, std::uint8_t command, std::uint16_t flags);
  Message(const Message&) = delete;

  nlmsghdr* header() { return header_; }

  // Passes the payload of each reply to `on_reply`. False if the kernel refused or did not answer, with errno set.
  bool send(int bus, const std::function<void(Bytes)>& on_reply);

 private:
  alignas(nlmsghdr) std::array<char, 256> buffer_{};
  nlmsghdr* header_;
  std::size_t reply_header_size_ = 0;
};

}  // namespace ibx::host::netlink

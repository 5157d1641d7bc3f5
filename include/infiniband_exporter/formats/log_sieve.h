#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace ibx::formats {

// Tells quickly which formats a line may be of, in any letter case. It looks up every second run of four bytes in a
// table of runs from the formats' keys, so nearly all lines of a log cost no more than that.
class LogSieve {
 public:
  struct Candidates {
    std::vector<std::uint16_t> formats{};  // Indexes of log_formats(), in order.
    bool may_be_progress = false;
  };

  LogSieve();
  void sift(std::string_view line, Candidates& found) const;

 private:
  struct Key {
    std::string text{};
    std::size_t offset = 0;  // Of the run in it.
    Candidates of{};
  };

  void add(const std::string& text, const Candidates& of);

  std::array<std::uint16_t, 16384> bucket_at_{};
  std::vector<std::vector<Key>> buckets_{1};  // The first is empty.
};

}  // namespace ibx::formats

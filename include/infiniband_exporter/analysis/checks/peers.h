#pragma once

#include <algorithm>
#include <map>
#include <optional>

namespace ibx::analysis {

// The rates of a set of comparable links.
template <class Rate>
class Peers {
 public:
  void add(Rate rate) {
    ++counts_[rate];
    ++size_;
  }

  // Fewer links than this are no yardstick.
  bool are_enough() const { return size_ >= 3; }

  std::optional<Rate> majority() const {
    const auto most = std::ranges::find_if(counts_, [&](const auto& entry) { return entry.second * 2 > size_; });
    return most != counts_.end() ? std::optional(most->first) : std::nullopt;
  }

  Rate fastest() const { return counts_.rbegin()->first; }

 private:
  std::map<Rate, std::size_t> counts_;
  std::size_t size_ = 0;
};

}  // namespace ibx::analysis

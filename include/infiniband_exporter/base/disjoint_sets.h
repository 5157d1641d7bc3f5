#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <utility>

namespace ibx {

class DisjointSets {
 public:
  // A set is known by its lowest member.
  std::uint64_t find(std::uint64_t member) {
    std::uint64_t root = member;
    for (auto up = above_.find(root); up != above_.end(); up = above_.find(root)) root = up->second;
    while (member != root) member = std::exchange(above_[member], root);
    return root;
  }

  void join(std::uint64_t one, std::uint64_t other) {
    const auto [low, high] = std::minmax({find(one), find(other)});
    if (low != high) above_[high] = low;
  }

 private:
  std::unordered_map<std::uint64_t, std::uint64_t> above_;
};

}  // namespace ibx

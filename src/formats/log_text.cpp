#include "infiniband_exporter/formats/log_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace ibx::formats {
namespace {

constexpr std::size_t kBlockSize = 16;
using Block = signed char __attribute__((vector_size(kBlockSize)));
using Halves = std::array<std::uint64_t, 2>;
static_assert(std::endian::native == std::endian::little);

Block block_at(const char* bytes) {
  Block block{};
  std::memcpy(&block, bytes, kBlockSize);
  return block;
}

Halves halves_of(Block block) {
  Halves halves{};
  std::memcpy(halves.data(), &block, kBlockSize);
  return halves;
}

}  // namespace

// It looks for the first and the last letter at once. The last block overlaps the one before.
std::size_t find_words(std::string_view line, std::string_view words, std::size_t from) {
  if (words.empty() || from > line.size() || line.size() - from < words.size() + kBlockSize)
    return line.find(words, from);
  const std::size_t last_block = line.size() - words.size() + 1 - kBlockSize;
  const auto first = static_cast<signed char>(words.front());
  const auto last = static_cast<signed char>(words.back());
  for (std::size_t at = from;; at = std::min(at + kBlockSize, last_block)) {
    const char* bytes = line.data() + at;
    const Halves hits = halves_of((block_at(bytes) == first) & (block_at(bytes + words.size() - 1) == last));
    for (std::size_t half = 0; (hits[0] | hits[1]) != 0 && half < hits.size(); ++half) {
      for (std::uint64_t bits = hits[half] & 0x0101010101010101U; bits != 0; bits &= bits - 1) {
        const std::size_t offset = 8 * half + std::countr_zero(bits) / 8;
        if (std::memcmp(bytes + offset, words.data(), words.size()) == 0) return at + offset;
      }
    }
    if (at == last_block) return std::string_view::npos;
  }
}

bool holds_any(std::string_view line, std::string_view alternatives) {
  do {
    const std::string_view words = alternatives.substr(0, std::ranges::find(alternatives, '|') - alternatives.begin());
    if (holds(line, words)) return true;
    alternatives.remove_prefix(std::min(words.size() + 1, alternatives.size()));
  } while (!alternatives.empty());
  return false;
}

bool is_plain(std::string_view line) {
  const auto is_odd = [](char letter) { return static_cast<signed char>(letter) < ' '; };
  if (line.size() <= kBlockSize) return std::ranges::none_of(line, is_odd) && !holds(line, "  ");
  Block oddities{};
  const std::size_t last_block = line.size() - kBlockSize - 1;
  for (std::size_t at = 0; at < last_block + kBlockSize; at += kBlockSize) {
    const char* bytes = line.data() + std::min(at, last_block);
    oddities |= (block_at(bytes) < ' ') | ((block_at(bytes) == ' ') & (block_at(bytes + 1) == ' '));
  }
  return halves_of(oddities) == Halves{} && !is_odd(line.back());
}

void assign_lower_case(std::string& lower, std::string_view line) {
  lower.assign(line).append(kBlockSize, '\0');
  for (std::size_t at = 0; at < line.size(); at += kBlockSize) {
    Block block = block_at(lower.data() + at);
    block |= (block >= 'A') & (block <= 'Z') & 0x20;
    std::memcpy(lower.data() + at, &block, kBlockSize);
  }
  lower.resize(line.size());
}

}  // namespace ibx::formats

#include "infiniband_exporter/formats/log_progress.h"

#include <array>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/log_formats.h"

namespace ibx::formats {
namespace {

// A number other than 0 follows these, or stands before those.
constexpr auto kLabels =
    std::to_array<std::string_view>({"loss", "step", "iter", "iteration", "timestep", "throughput", "tflops"});
constexpr auto kUnits = std::to_array<std::string_view>(
    {"it/s", "s/it", "tokens/s", "token/s", "samples/s", "images/s", "img/s", "ns/day"});
constexpr std::string_view kBeforeANumber = " :='\"[#(";
constexpr std::string_view kNumber = "0123456789.";

bool is_above_zero(std::string_view digits) { return digits.find_first_of("123456789") != std::string_view::npos; }

bool has_label(std::string_view line, std::string_view label) {
  for (std::size_t at = line.find(label); at != std::string_view::npos; at = line.find(label, at + 1)) {
    // Settings such as "log_step" and "max_iter" are no progress.
    const std::string_view before = line.substr(0, at);
    const bool is_inside = at > 0 && (std::isalpha(static_cast<unsigned char>(before.back())) != 0 ||
                                      before.back() == '_' || before.back() == '-');
    if (is_inside && !before.ends_with("global_") && !before.ends_with("train_")) continue;
    std::string_view rest = line.substr(at + label.size());
    const std::size_t start = rest.find_first_not_of(kBeforeANumber);
    if (start == 0 || start > 4) continue;
    rest.remove_prefix(start);
    if (is_above_zero(rest.substr(0, rest.find_first_not_of(kNumber)))) return true;
  }
  return false;
}

bool has_unit(std::string_view line, std::string_view unit) {
  const std::size_t at = line.find(unit);
  const std::string_view before = trim(line.substr(0, at));
  return at != std::string_view::npos && is_above_zero(before.substr(before.find_last_not_of(kNumber) + 1));
}

}  // namespace

bool is_progress(std::string_view line) {
  const bool has_figure =
      std::ranges::any_of(kLabels, [&](std::string_view label) { return has_label(line, label); }) ||
      std::ranges::any_of(kUnits, [&](std::string_view unit) { return has_unit(line, unit); });
  // A benchmark's heading and Slurm have steps too, and a process that only loads its data uses no link.
  if (has_figure) return !holds_any(line, "# |srun|slurm|loading|download|map:|fetching|capturing");
  return holds_any(line, " float | half | bfloat16 ") && is_result_row(line);
}

bool is_result_row(std::string_view line) {
  std::size_t words = 0;
  std::size_t numbers = 0;
  bool has_decimals = false;
  for (std::string_view word = next_word(line); !word.empty(); word = next_word(line), ++words) {
    if (word.find_first_not_of("0123456789.-") != std::string_view::npos) continue;
    ++numbers;
    has_decimals |= word.find('.') != std::string_view::npos;
  }
  return has_decimals && numbers >= 2 && numbers * 2 > words;
}

std::vector<std::string> progress_keys() {
  std::vector<std::string> keys{"float", "half "};
  const auto add = [&](std::string_view word, std::string_view followers) {
    if (word.size() > 4) keys.emplace_back(word);
    for (const char follower : word.size() > 4 ? "" : followers) keys.push_back(std::string(word) + follower);
  };
  // A no-break space begins with 0xc2.
  for (const std::string_view label : kLabels) add(label, " :='\"[\t\xc2");
  for (const std::string_view unit : kUnits) add(unit, "], ");
  return keys;
}

}  // namespace ibx::formats

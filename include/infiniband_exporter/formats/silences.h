#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"

namespace ibx::formats {

// An entry of --findings.silences, or one that the silence command has made.
struct SilenceRule {
  bool has_ended(WallTime now) const { return until && *until <= now; }

  std::string match{};                // Places. Empty: anywhere.
  std::vector<std::string> checks{};  // Empty: all. One of these two is set.
  std::optional<WallTime> until{};
  std::string comment{};
  std::size_t line = 0;  // In the file.
  std::string id{};      // These two are of the command's.
  std::string by{};
};

// What silences cost together. They are looked up anew whenever the topology changes.
class SilenceBudget {
 public:
  // Fails once they are too many.
  Result<> add(const SilenceRule& rule);

 private:
  std::size_t names_ = 0;
  std::size_t bytes_ = 0;
  std::size_t patterns_ = 0;
};

using IsCheck = std::function<bool(std::string_view)>;

// Takes the value of one of the keys match, checks, until and comment.
Result<> set_silence_key(const std::string& key, std::string text, const IsCheck& is_check, SilenceRule& rule);

// One bad entry refuses the file, since a misread one could silence too much.
Result<std::vector<SilenceRule>> parse_silences(std::string_view text, const IsCheck& is_check);
Result<std::vector<SilenceRule>> load_silences(const std::string& path, const IsCheck& is_check);

}  // namespace ibx::formats

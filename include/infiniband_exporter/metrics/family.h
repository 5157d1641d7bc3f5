#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace ibx::metrics {

enum class Type : std::uint8_t { gauge, counter };

inline std::string_view to_string(Type type) { return type == Type::gauge ? "gauge" : "counter"; }

struct Family {
  std::string name;
  Type type = Type::gauge;
  std::vector<std::string_view> labels;  // String literals. Samples give their values in this order.
  std::string help;
};

// The families that one collector can emit. The writer and the metric reference use the same objects, so
// they cannot disagree. References stay valid for the catalogue's life.
class Catalogue {
 public:
  const Family& add(Family family);
  const Family& gauge(std::string name, std::vector<std::string_view> labels, std::string help);
  const Family& counter(std::string name, std::vector<std::string_view> labels, std::string help);

  const std::deque<Family>& families() const { return families_; }

  // One Markdown table, sorted by name.
  std::string to_markdown() const;

 private:
  std::deque<Family> families_;
};

}  // namespace ibx::metrics

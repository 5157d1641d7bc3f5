#include "infiniband_exporter/formats/hostlist.h"

#include <algorithm>
#include <map>
#include <set>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kLongestEntry = 1024;

tl::unexpected<Error> too_many_names() { return fail("the list stands for more than {} names", kMostHostlistNames); }

tl::unexpected<Error> too_many_bytes() {
  return fail("the list stands for more than {} bytes of names", kMostHostlistBytes);
}

// "08-10,12"
Result<std::vector<std::string>> expand_ranges(std::string_view text) {
  constexpr std::size_t kMostDigits = 18;
  std::vector<std::string> numbers;
  for (const std::string_view range : split(text, ',')) {
    const auto ends = split(range, '-');
    const std::string_view first = trim(ends.front());
    const auto low = parse_decimal(first);
    const auto high = parse_decimal(trim(ends.back()));
    if (ends.size() > 2 || !low || !high || *low > *high || first.size() > kMostDigits) {
      return fail("\"{}\" is not a rising range such as 08-12", range);
    }
    if (*high - *low >= kMostHostlistNames - numbers.size()) return too_many_names();
    for (std::uint64_t step = 0; step <= *high - *low; ++step)
      numbers.push_back(fmt::format("{:0{}}", *low + step, first.size()));
  }
  return numbers;
}

Result<std::vector<std::string>> expand_entry(std::string_view entry) {
  if (entry.size() > kLongestEntry) return fail("an entry of the list is longer than {} bytes", kLongestEntry);
  std::vector<std::string> names{""};
  std::size_t longest = 0;
  for (std::string_view rest = entry;;) {
    const auto open = rest.find('[');
    const auto close = rest.find(']');
    if ((open == std::string_view::npos) != (close == std::string_view::npos) || close < open) {
      return fail("the brackets of \"{}\" do not match", entry);
    }
    longest += rest.substr(0, open).size();
    if (names.size() * longest > kMostHostlistBytes) return too_many_bytes();
    for (std::string& name : names) name += rest.substr(0, open);
    if (open == std::string_view::npos) return names;
    const auto numbers = expand_ranges(rest.substr(open + 1, close - open - 1));
    if (!numbers) return fail(numbers.error());
    if (names.size() * numbers->size() > kMostHostlistNames) return too_many_names();
    longest += std::ranges::max(*numbers, {}, &std::string::size).size();
    if (names.size() * numbers->size() * longest > kMostHostlistBytes) return too_many_bytes();
    for (const std::string& stem : std::exchange(names, {})) {
      for (const std::string& number : *numbers) names.push_back(stem + number);
    }
    rest.remove_prefix(close + 1);
  }
}

}  // namespace

Result<std::vector<std::string>> expand_hostlist(std::string_view text) {
  std::vector<std::string> names;
  for (std::size_t bytes = 0; !text.empty();) {
    std::size_t end = 0;
    for (bool in_brackets = false; end < text.size() && (in_brackets || text[end] != ','); ++end) {
      in_brackets = text[end] == '[' || (in_brackets && text[end] != ']');
    }
    const std::string_view entry = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (entry.empty()) continue;
    const auto more = expand_entry(entry);
    if (!more) return fail(more.error());
    if (names.size() + more->size() > kMostHostlistNames) return too_many_names();
    for (const std::string& name : *more) bytes += name.size();
    if (bytes > kMostHostlistBytes) return too_many_bytes();
    names.insert(names.end(), more->begin(), more->end());
  }
  return names;
}

std::string fold_hostlist(const std::vector<std::string>& names) {
  std::map<std::pair<std::string, std::size_t>, std::set<std::uint64_t>> numbers;  // By stem and width.
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    const std::size_t stem = name.find_last_not_of("0123456789") + 1;
    const auto number = parse_decimal(std::string_view(name).substr(stem));
    if (number) numbers[{name.substr(0, stem), name.size() - stem}].insert(*number);
    if (!number) entries.push_back(name);
  }
  for (const auto& [key, set] : numbers) {
    const auto& [stem, width] = key;
    std::vector<std::string> ranges;
    for (auto first = set.begin(); first != set.end();) {
      std::uint64_t last = *first;
      while (last + 1 != 0 && set.contains(last + 1)) ++last;
      ranges.push_back(fmt::format("{:0{}}", *first, width) +
                       (last > *first ? fmt::format("-{:0{}}", last, width) : ""));
      first = set.upper_bound(last);
    }
    entries.push_back(set.size() == 1 ? stem + ranges.front() : fmt::format("{}[{}]", stem, join(ranges, ",")));
  }
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return join(entries, ",");
}

}  // namespace ibx::formats

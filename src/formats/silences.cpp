#include "infiniband_exporter/formats/silences.h"

#include <algorithm>
#include <set>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/formats/name_index.h"
#include "infiniband_exporter/formats/yaml.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kMostSilences = 10000;

// A list is its entries with commas between.
Result<std::string> text_of(const YAML::Node& value) {
  if (value.IsScalar() || value.IsNull()) return std::string(trim(value.Scalar()));
  std::vector<std::string> parts;
  for (const auto& element : value) {
    if (value.IsMap() || !element.IsScalar())
      return fail("it takes a text, or a list of texts; put quotes around one with \": \"");
    parts.emplace_back(trim(element.Scalar()));
  }
  return join(parts, ",");
}

Result<SilenceRule> parse_entry(const YAML::Node& entry, const IsCheck& is_check) {
  SilenceRule rule{.line = static_cast<std::size_t>(entry.Mark().line) + 1};
  if (!entry.IsMap()) return fail("line {}: an entry starts with \"- match: \"", rule.line);
  std::set<std::string> keys;
  for (const auto& field : entry) {
    const std::string key = to_lower(trim(field.first.Scalar()));
    const auto taken = keys.insert(key).second ? text_of(field.second).and_then([&](const std::string& text) {
      return set_silence_key(key, text, is_check, rule);
    })
                                               : fail("it is there twice; does the next entry lack its \"- \"?");
    if (!taken) return fail("line {}: {}: {}", field.first.Mark().line + 1, key, taken.error().message);
  }
  if (rule.match.empty() && rule.checks.empty()) return fail("line {}: an entry needs match, or checks", rule.line);
  return rule;
}

// A title becomes empty lines, so that the others keep their numbers.
std::string as_plain_yaml(std::string_view text) {
  const std::string plain = with_plain_white_space(text);
  std::size_t title_lines = 0;
  for (std::string_view rest = plain; !rest.empty(); ++title_lines) {
    const std::string_view from_here = rest;
    const std::string_view line = trim(next_line(rest));
    const bool is_content = line.starts_with('-') || line.starts_with('[') || line.find(':') != std::string_view::npos;
    if (is_content && !line.starts_with('#')) return std::string(title_lines, '\n').append(from_here);
  }
  return std::string(text);
}

}  // namespace

Result<> SilenceBudget::add(const SilenceRule& rule) {
  constexpr std::size_t kMostNames = 4 * kMostHostlistNames;
  constexpr std::size_t kMostBytes = 2 * kMostHostlistBytes;
  constexpr std::size_t kMostPatterns = 256;
  for (const std::string& name : expand_hostlist(rule.match).value_or(std::vector<std::string>())) {
    ++names_;
    bytes_ += name.size();
    patterns_ += is_pattern(name) ? 1 : 0;
  }
  if (names_ > kMostNames) return fail("the silences name more than {} places together", kMostNames);
  if (bytes_ > kMostBytes) return fail("the silences' names have more than {} bytes together", kMostBytes);
  if (patterns_ > kMostPatterns) return fail("the silences have more than {} patterns together", kMostPatterns);
  return {};
}

Result<> set_silence_key(const std::string& key, std::string text, const IsCheck& is_check, SilenceRule& rule) {
  if (key == "comment") {
    rule.comment = valid_utf8(text);
  } else if (key == "until") {
    if (!text.empty()) return parse_date(text).map([&](WallTime until) { rule.until = until; });
  } else if (key != "match" && key != "checks" && key != "check") {
    return fail("the keys are match, checks, until and comment");
  } else if (text.empty()) {
    return fail("it is empty");
  } else if (key == "match") {
    rule.match = valid_utf8(text);
    return expand_hostlist(text).map([](const auto& /*names*/) {});
  } else {
    std::ranges::replace_if(text, [](char letter) { return letter == ',' || letter == ';'; }, ' ');
    for (std::string_view rest = text; !trim(rest).empty();) {
      const std::string& check = rule.checks.emplace_back(to_lower(next_word(rest)));
      if (!is_check(check)) return fail("there is no check \"{}\"", check);
    }
  }
  return {};
}

Result<std::vector<SilenceRule>> parse_silences(std::string_view text, const IsCheck& is_check) {
  std::vector<SilenceRule> rules;
  SilenceBudget budget;
  try {
    const std::vector<YAML::Node> documents = load_yaml_documents(as_plain_yaml(text));
    for (const YAML::Node& document : documents) {
      // A title with a colon reads as a key that holds the list.
      const bool is_wrapped = document.IsMap() && document.size() == 1 && !document["match"] && !document["checks"] &&
                              !document.begin()->second.IsScalar();
      const YAML::Node list = is_wrapped ? document.begin()->second : document;
      if (!list.IsNull() && !list.IsSequence())
        return fail("line {}: it must be a list, whose entries start with \"- match: \"", list.Mark().line + 1);
      for (const auto& entry : list) {
        if (entry.IsNull()) continue;
        auto rule = parse_entry(entry, is_check);
        if (!rule) return fail(rule.error());
        if (const auto fits = budget.add(*rule); !fits) return fail("line {}: {}", rule->line, fits.error().message);
        rules.push_back(std::move(*rule));
        if (rules.size() > kMostSilences)
          return fail("line {}: there are more than {} entries", rules.back().line, kMostSilences);
      }
    }
  } catch (const YamlTooLarge& exception) {
    return fail("line {}: {}", exception.mark.line + 1, exception.msg);
  } catch (const YAML::Exception& exception) {
    return fail(
        "line {}: {}; each entry starts with \"- \", its other keys are indented, and a text with \": \" needs quotes",
        exception.mark.line + 1, exception.msg);
  }
  return rules;
}

Result<std::vector<SilenceRule>> load_silences(const std::string& path, const IsCheck& is_check) {
  const auto text = read_text_file(path, kMebibyte);
  if (!text) return fail(text.error());
  return parse_silences(*text, is_check).map_error([&](const Error& error) {
    return Error{path + " " + error.message};
  });
}

}  // namespace ibx::formats

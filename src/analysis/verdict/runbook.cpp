#include "infiniband_exporter/analysis/verdict/runbook.h"

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

// What lies between the first `start` and the next `end`.
std::string_view between(std::string_view text, std::string_view start, std::string_view end) {
  const auto at = text.find(start);
  if (at == std::string_view::npos) return "";
  text.remove_prefix(at + start.size());
  return text.substr(0, text.find(end));
}

std::string paragraph_for(const Finding& finding) {
  const std::string_view section =
      between(embedded_file("findings.md").value_or(""), fmt::format("### {}\n", finding.check), "\n\n#");
  std::string_view found;
  if (finding.is_joined && is_made_up(finding.place.guid) && !finding.place.is_in_a_host())
    found = between(section, "**Do at a switch:** ", "\n\n");
  if (found.empty() && finding.is_on_ethernet) found = between(section, "**Do on Ethernet:** ", "\n\n");
  if (found.empty() && finding.place.is_in_a_host()) found = between(section, "**Do at this host:** ", "\n\n");
  if (found.empty() && finding.place.port) found = between(section, "**Do at a link:** ", "\n\n");
  if (found.empty()) found = between(section, "**Do:** ", "\n\n");
  std::string paragraph(found);
  std::ranges::replace(paragraph, '\n', ' ');
  return paragraph;
}

using Placeholders = std::map<std::string_view, std::string>;

// A value is empty where the finding has none.
Placeholders placeholders_of(const Finding& finding) {
  const auto guid_text = [](Guid guid) { return guid != 0 && !is_made_up(guid) ? format_guid(guid) : ""; };
  const auto port_text = [](std::optional<unsigned> port) { return port ? std::to_string(*port) : ""; };
  const Place& place = finding.place;
  // Any other reporting_end is a further chip of the same XDR switch.
  const bool is_at_far_end =
      finding.reporting_end != 0 && finding.reporting_end != place.guid && finding.reporting_end == place.peer_guid;
  Place end = is_at_far_end ? place.far_end() : place;
  if (finding.reporting_end != 0) end.guid = finding.reporting_end;
  return {{"GUID", guid_text(place.guid)},   {"PORT", port_text(place.port)}, {"END_GUID", guid_text(end.guid)},
          {"END_PORT", port_text(end.port)}, {"DEVICE", place.device},        {"NETDEV", place.netdev},
          {"SERIAL", finding.serial_number}};
}

// Names come from devices. One that a shell or Markdown would read as more than a word is never put into a command.
bool is_plain_word(std::string_view text) {
  return !text.empty() && text.front() != '-' && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.' || letter == ':';
  });
}

// None if one of its placeholders has no value.
std::optional<std::string> filled_in(std::string_view command, const Placeholders& values) {
  constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_";
  std::string filled;
  while (!command.empty()) {
    const std::string_view word = command.substr(0, std::max<std::size_t>(command.find_first_not_of(kLetters), 1));
    command.remove_prefix(word.size());
    const auto value = values.find(word);
    if (value != values.end() && !is_plain_word(value->second)) return std::nullopt;
    filled += value != values.end() ? value->second : word;
  }
  return filled;
}

void add_sentence(std::string_view sentence, const Placeholders& values, Advice& advice) {
  Advice part;
  bool is_command = false;
  for (const std::string_view piece : split(sentence, '`')) {
    if (!std::exchange(is_command, !is_command)) {
      part.text += piece;
      continue;
    }
    const auto command = filled_in(piece, values);
    if (!command) return;
    if (*command != piece) part.commands.push_back(*command);
    part.text += fmt::format("`{}`", *command);
  }
  advice.text += part.text;
  std::ranges::move(part.commands, std::back_inserter(advice.commands));
}

}  // namespace

Advice advice_for(const Finding& finding) {
  const std::string paragraph = paragraph_for(finding);
  const Placeholders values = placeholders_of(finding);
  Advice advice;
  for (std::string_view rest = paragraph; !rest.empty();) {
    const auto stop = rest.find(". ");
    const std::string_view sentence = rest.substr(0, stop == std::string_view::npos ? stop : stop + 2);
    add_sentence(sentence, values, advice);
    rest.remove_prefix(sentence.size());
  }
  advice.text = std::string(trim(advice.text));
  if (is_plain_word(finding.place.host())) advice.text.insert(0, fmt::format("On {}: ", finding.place.host()));
  if (!finding.command.empty()) {
    advice.text += fmt::format(" On this host, run `{}`.", finding.command);
    advice.commands.push_back(finding.command);
  }
  return advice;
}

}  // namespace ibx::analysis

#include "infiniband_exporter/api/links.h"

#include "infiniband_exporter/api/csv.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/directory.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

using api::Json;

// Empty if the value is absent.
std::string number_at(const Json& object, const char* key, fmt::format_string<double> format, double scale = 1) {
  const Json value = object.value(key, Json());
  return value.is_null() ? "" : fmt::format(format, value.get<double>() * scale);
}

std::string light_then_and_now(const Json& link) {
  const std::string first = number_at(link, "receive_dbm_first", "{:.1f}");
  const std::string last = number_at(link, "receive_dbm_last", "{:.1f}");
  return last.empty() ? "" : first == last ? last + " dBm" : fmt::format("{} to {} dBm", first, last);
}

std::string ratio_at(const Json& object, const char* key) {
  const Json value = object.value(key, Json());
  return value.is_null() ? "" : value.get<double>() < 1e-30 ? "0" : number_at(object, key, "{:.0e}");
}

std::string link_end(const Json& link, bool is_peer) {
  if (text_at(link, "device").empty()) return describe_end(link, is_peer);
  if (is_peer) return text_at(link, "peer").empty() ? "" : describe_end(link, true);
  const std::string netdev = text_at(link, "netdev");
  return fmt::format("this host's {}/{}{}", text_at(link, "device"), link.at("port").dump(),
                     netdev.empty() ? "" : fmt::format(" ({})", netdev));
}

std::string jobs_cell(const Json& link) {
  return printable(join_some(link.at("jobs").get<std::vector<std::string>>(), 3));
}

std::string links_as_table(const Json& list) {
  Table rows{{"FROM", "TO", "STATE", "DOWNS", "ERRORS", "SYMBOL BER", "LIGHT", "DAYS LEFT", "SERIAL", "JOBS"}};
  for (const Json& link : list.at("links")) {
    const std::string state = text_at(link, "state");
    rows.push_back({link_end(link, false), link_end(link, true), state == "up" ? "" : state,
                    number_at(link, "downs", "{:.0f}"), number_at(link, "errors", "{:.0f}"),
                    ratio_at(link, "symbol_ber"), light_then_and_now(link), number_at(link, "days_to_limit", "{:.0f}"),
                    text_at(link, "serial_number"), jobs_cell(link)});
  }
  const std::size_t total = list.at("total");
  return fmt::format("{}{}{} since {}, worst first.\n", rows.size() > 1 ? aligned(rows) : "",
                     rows.size() - 1 < total ? fmt::format("{} of ", rows.size() - 1) : "",
                     counted(total, "link", "links"), local_time_at(list, "since"));
}

std::string ends_as_table(const Json& ends) {
  Table rows{{"END", "GUID", "FIRMWARE", "VENDOR", "PART", "SERIAL", "LIGHT OF EACH LANE", "LIMIT", "RAW BER",
              "EFFECTIVE BER"}};
  for (const Json& end : ends) {
    const Json light = end.value("receive_watts", Json::object());
    const Json phy = end.value("phy", Json::object());
    std::vector<std::string> lanes;
    for (const double watts : light.value("values", std::vector<double>()))
      lanes.push_back(fmt::format("{:.1f}", to_dbm(watts)));
    rows.push_back({describe_end(end), text_at(end, "guid"), text_at(end, "firmware"), text_at(end, "vendor"),
                    text_at(end, "part_number"), text_at(end, "serial_number"),
                    lanes.empty() ? "" : join(lanes, " ") + " dBm",
                    light.value("low", Json()).is_null() ? "" : format_light(light.at("low")), ratio_at(phy, "raw_ber"),
                    ratio_at(phy, "effective_ber")});
  }
  return aligned(rows);
}

std::string history_as_table(const Json& history) {
  Table rows{
      {"FROM", "FOR", "DOWNS", "IN REBOOTS", "ERRORS", "SYMBOL BER", "LIGHT", "TEMPERATURE", "LOAD", "WAIT", "JOBS"}};
  for (const Json& period : history) {
    rows.push_back({local_time_at(period, "time"), number_at(period, "hours", "{:.0f}h"),
                    number_at(period, "downs", "{:.0f}"),
                    period.at("reboot_downs") == 0 ? "" : number_at(period, "reboot_downs", "{:.0f}"),
                    number_at(period, "errors", "{:.0f}"), ratio_at(period, "symbol_ber"), light_then_and_now(period),
                    number_at(period, "celsius", "{:.0f} C"), number_at(period, "load", "{:.0f}%", 100),
                    number_at(period, "wait", "{:.0f}%", 100), jobs_cell(period)});
  }
  return aligned(rows);
}

std::string describe_earlier(const Json& link) {
  std::string text;
  for (const Json& record : link.at("earlier")) {
    const std::string subject =
        record.at("serial_number") == link.at("serial_number") && !text_at(link, "serial_number").empty()
            ? "At " + link_end(record, false) + ", this cable"
            : fmt::format("At this port, the cable {} to {}", text_at(record, "serial_number"), link_end(record, true));
    text += fmt::format("{} had {} and {}.\n", subject, counted(record.at("downs"), "link-down", "link-downs"),
                        counted(record.at("errors"), "error", "errors"));
  }
  if (link.at("fault_follows") == "cable") text += "The fault has moved with the cable.\n";
  if (link.at("fault_follows") == "port") text += "The fault has stayed with the port, through another cable.\n";
  return text;
}

std::string link_as_ticket(const Json& list) {
  const Json& link = list.at("links").at(0);
  std::string text = links_as_table(list);
  if (link.contains("ends")) {
    std::vector<std::string> facts{text_at(link, "rate"), text_at(link, "type"),
                                   number_at(link, "length_meters", "{} m")};
    std::erase(facts, "");
    text += fmt::format("\n{}\n{}", join(facts, ", "), ends_as_table(link.at("ends")));
  }
  if (!link.at("history").empty()) text += "\n" + history_as_table(link.at("history"));
  if (!link.at("earlier").empty()) text += "\n" + describe_earlier(link);
  if (!link.at("events").empty()) text += "\n";
  for (const Json& event : link.at("events"))
    text += fmt::format("{} {}{}\n", local_time_at(event, "time"), text_at(event, "summary"), describe_jobs(event));
  return text;
}

std::string links_as_text(const Json& list) {
  const bool is_one = list.at("links").size() == 1 && list.at("links").at(0).contains("history");
  return (is_one ? link_as_ticket(list) : links_as_table(list)) + describe_gaps(list);
}

Result<std::string> ask_for_links(const Config& config) {
  api::LinkFilter filter{config.parameters.at("since"), config.parameters.at("worst"), config.parameters.at("match")};
  if (config.remote.url.empty())
    return open_directory(config).and_then(
        [&](const api::Past& past) { return api::links_json(filter, past, system_clock()); });
  // "03:00" means the user's own, so the time is worked out here.
  if (const auto since = parse_moment(filter.since, system_clock().wall(system_clock().now())))
    filter.since = format_rfc3339(*since);
  return fetch(config.remote, "/api/v1/links",
               {{"since", filter.since}, {"worst", filter.worst}, {"match", filter.match}});
}

}  // namespace

CommandSpec links_command() {
  return {.name = "links",
          .summary = "List the worst links of a period, or tell the whole story of one",
          .examples =
              "  infiniband_exporter links --url=http://head:9315 --worst=10                 of the last seven days\n"
              "  infiniband_exporter links --url=http://head:9315 --since=30d --match=MT2001FT00107\n"
              "  infiniband_exporter links --state.directory=/var/lib/infiniband_exporter --format=csv\n",
          .audience = kAsking | kRemembering,
          .flags = {kSinceFlag, {"worst", "N", "Only so many"}, kMatchFlag},
          .formats = {Format::json, Format::csv},
          .run = [](const Config& config) {
            return print(config, ask_for_links(config),
                         {config.format == Format::csv ? api::links_csv : links_as_text});
          }};
}

}  // namespace ibx::app

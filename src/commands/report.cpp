#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <filesystem>
#include <fstream>

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/pseudonyms.h"
#include "infiniband_exporter/mad/local_port.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/terminal.h"

namespace ibx::app {
namespace {

using answers::Json;

struct Contents {
  std::map<std::string, Json> documents;
  std::string metrics;
  std::vector<sources::RawReply> replies;
  std::shared_ptr<const Topology> topology;
};

// A site that builds its own kernel or system often puts its name into theirs.
Json versions(bool is_anonymous) {
  utsname system{};
  ::uname(&system);
  std::string distribution;
  const std::string release = read_file("/etc/os-release", kMebibyte).value_or("");
  for (std::string_view line : split_lines(release)) {
    if (consume(line, is_anonymous ? "VERSION_ID=" : "PRETTY_NAME=")) distribution = line;
  }
  std::erase(distribution, '"');
  std::string kernel = system.release;
  if (is_anonymous) kernel.erase(std::min(kernel.find_first_not_of("0123456789.-"), kernel.size()));
  return {{"exporter", kVersion},
          {"revision", kRevision},
          {"compiler", kCompiler},
          {"system", distribution},
          {"kernel", kernel},
          {"machine", system.machine},
          {"glibc", ::gnu_get_libc_version()}};
}

bool is_anonymous(const Config& config) { return !config.parameters.at("anonymize").empty(); }

// A path, a URL, a network or a pattern can tell whose fabric it is. So an anonymous report keeps only the values of
// flags that take numbers, durations or choices.
Json flags_of(const Config& config) {
  Json flags = Json::array();
  std::vector<std::string> arguments = config.file_arguments;
  arguments.insert(arguments.end(), config.arguments.begin(), config.arguments.end());
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    const bool is_kept = !is_anonymous(config) || argument == config.command ||
                         config.impersonal_flags.contains(argument.substr(0, equals)) ||
                         (argument.starts_with("--") && equals == std::string::npos);
    const std::string hidden = argument.starts_with("--") ? argument.substr(0, equals) + "=..." : "...";
    flags.push_back(is_kept ? argument : hidden);
  }
  return flags;
}

Json local_ports() {
  Json ports = Json::array();
  for (const mad::LocalCandidate& port : mad::list_local_ports()) {
    const auto access = mad::check_umad_access(port);
    ports.push_back({{"device", port.device},
                     {"port", port.number},
                     {"infiniband", port.infiniband},
                     {"state", to_string(port.state)},
                     {"guid", answers::guid_or_empty(port.guid)},
                     {"smps_disabled", port.smps_disabled},
                     {"partitions", port.p_keys},
                     {"sm_service_level", port.service_level},
                     {"umad", access ? "can be opened" : access.error().message}});
  }
  return ports;
}

Json replies_json(const Contents& contents) {
  constexpr std::array kOutcomes{"ok", "unsupported", "refused", "timed_out", "not_sent"};
  Json replies = Json::array();
  for (const sources::RawReply& reply : contents.replies) {
    const Device& device = contents.topology->devices[reply.device];
    std::string hex;
    for (const std::uint8_t byte : reply.bytes) hex += fmt::format("{:02x}", byte);
    replies.push_back({{"guid", format_guid(device.guid)},
                       {"type", to_string(device.type)},
                       {"model", fmt::format("{:#06x}", device.model)},
                       {"attribute", reply.attribute},
                       {"port", reply.port},
                       {"outcome", kOutcomes.at(static_cast<std::size_t>(reply.outcome))},
                       {"bytes", hex}});
  }
  return replies;
}

// A part that cannot be had is named in errors.json, since a report is wanted most when something fails.
Result<Contents> gather(Answers& answers) {
  Contents contents;
  Json errors = Json::object();
  answers.read();
  show_progress("Gathering the report...");
  const auto metrics = answers.text_of("/metrics");
  if (!metrics) return fail(metrics.error());
  contents.metrics = *metrics;
  for (const std::string name : {"findings", "topology", "host", "events"}) {
    const auto text = answers.text_of("/api/v1/" + name);
    Json json = Json::parse(text.value_or(""), nullptr, /*allow_exceptions=*/false);
    if (json.is_discarded()) errors[name] = text ? "it is not JSON" : text.error().message;
    if (!json.is_discarded()) contents.documents[name] = std::move(json);
  }
  Observer* const observer = answers.own_observer();
  auto replies = observer != nullptr ? observer->sample_replies() : fail("a daemon gives none; leave out --url");
  if (replies) std::tie(contents.topology, contents.replies) = std::move(*replies);
  if (!replies) errors["replies"] = replies.error().message;
  contents.documents["local_ports"] = local_ports();
  contents.documents["errors"] = errors;
  return contents;
}

void anonymize(Contents& contents) {
  Pseudonyms pseudonyms;
  for (const Json& device :
       contents.documents["topology"].is_object() ? contents.documents["topology"].value("devices", Json()) : Json())
    pseudonyms.learn_name(device.value("name", ""), device.value("type", "") == "SW");
  // These repeat what an operator has typed.
  if (Json& timeline = contents.documents["events"]; timeline.contains("events")) {
    for (Json& event : timeline["events"]) {
      if (!event.value("by", "").empty()) event["summary"] = "";
    }
  }
  pseudonyms.learn_metrics(contents.metrics);
  for (const auto& [name, json] : contents.documents) pseudonyms.learn_json(json);
  for (sources::RawReply& reply : contents.replies) pseudonyms.hide_reply(reply);
  contents.documents["replies"] = replies_json(contents);
  for (auto& [name, json] : contents.documents) pseudonyms.hide_json(json);
  contents.metrics = pseudonyms.hide_metrics(contents.metrics);
}

Result<std::string> pack(const Contents& contents) {
  namespace fs = std::filesystem;
  constexpr const char* kFolder = "infiniband_exporter-report";
  std::string scratch = fs::temp_directory_path() / "infiniband_exporter.XXXXXX";
  if (::mkdtemp(scratch.data()) == nullptr) return fail("cannot create {}: {}", scratch, errno_text(errno));
  const fs::path folder = fs::path(scratch) / kFolder;
  fs::create_directory(folder);
  bool is_whole = (std::ofstream(folder / "metrics.prom") << contents.metrics).flush().good();
  for (const auto& [name, json] : contents.documents) {
    std::ofstream file(folder / (name + ".json"));
    is_whole &=
        (file << json.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n').flush().good();
  }
  CommandOutput archive = run_command({.argv = {"tar", "-czf-", "--owner=0", "--group=0", "-C", scratch, kFolder},
                                       .timeout = 5min,
                                       .output_limit = 256 * kMebibyte});
  fs::remove_all(scratch);
  if (!is_whole) return fail("cannot write in {}; is the disk full?", scratch);
  if (archive.error) return fail(*archive.error);
  return std::move(archive.out);
}

Result<int> run_report(const Config& config) {
  const std::string& path = config.parameters.at("file");
  auto file = AtomicFile::create(path);
  if (!file) return fail(file.error());
  auto answers = Answers::open(config);
  auto contents = answers.and_then([&](Answers& source) { return gather(source); });
  show_progress("");
  if (!contents) return fail(contents.error());
  try {
    contents->documents["replies"] = replies_json(*contents);
    if (is_anonymous(config)) anonymize(*contents);
    contents->documents["versions"] = versions(is_anonymous(config));
    contents->documents["flags"] = flags_of(config);
    const std::string note =
        fmt::format("Wrote {}. It holds no key or password{}.\n", printable(path),
                    is_anonymous(config) ? ", and all that could name the site is replaced"
                                         : "; --anonymize also replaces names, GUIDs and serial numbers");
    return pack(*contents)
        .and_then([&](const std::string& archive) { return file->write(archive); })
        .and_then([&] { return file->commit(); })
        .and_then([&] { return write_all(STDOUT_FILENO, note); })
        .map([] { return 0; });
  } catch (const std::exception& exception) {
    return fail("cannot make the report: {}", exception.what());
  }
}

}  // namespace

CommandSpec report_command() {
  return {.name = "report",
          .summary = "Write an archive for a bug report",
          .examples =
              "  infiniband_exporter report bug.tar.gz --collector.hca    give it the flags that show the fault\n"
              "  infiniband_exporter report --anonymize bug.tar.gz\n",
          .audience = kReading | kAsking,
          .operands = "FILE",
          .flags = {{"anonymize", "", "Replace names, GUIDs, addresses and serial numbers, consistently"}},
          .interval = 1s,
          .asks_own_daemon = false,
          .run = run_report};
}

}  // namespace ibx::app

#include "infiniband_exporter/commands/fleet.h"

#include <condition_variable>
#include <thread>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/fleet_switches.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/commands/verdict.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::app {
namespace {

using api::Json;

constexpr Duration kFleetTimeout = 10s;
// Each needs a descriptor, and the HTTP library can wait only for those below 1,024.
constexpr std::size_t kDaemonsAtOnce = 900;

std::atomic<unsigned> running_askers = 0;

// What the threads share. It outlives the caller if one of them hangs.
struct FleetRound {
  Config config;
  std::vector<std::optional<Result<std::string>>> answers;
  std::mutex mutex{};
  std::condition_variable changed{};
  std::size_t next = 0;
  std::size_t answered = 0;
};

Json member_from(const std::string& url, Result<std::string> answer) {
  try {
    if (answer) {
      // One daemon's odd answer must fail here, and not where all are compared.
      Json alone = Json::array({as_fleet_member(Json::parse(*answer), url)});
      add_rail_mismatches(alone);
      fold_switch_failures(alone);
      return std::move(alone.front());
    }
  } catch (const Json::exception& exception) {
    answer = fail("the answer is not this exporter's: {}", exception.what());
  }
  Json report{{"skipped", Json::array()}};
  api::add_verdict(report, {.doubts = {{analysis::DoubtCode::daemon_unreachable, {}, answer.error().message}}});
  return as_fleet_member(std::move(report), url);
}

bool is_of_own_host(const Json& finding) {
  return !finding.value("device", "").empty() || finding.value("whole_host", false);
}

// Equal findings of many hosts, as one.
struct FoldedFinding {
  const Json* finding = nullptr;
  std::vector<std::string> hosts{};
  std::vector<std::string> hosts_behind{};  // Of a dead switch: those that report their port down.
};

class FleetDigest {
 public:
  FleetDigest(const Json& hosts, const Json& of_switches) {
    for (const Json& finding : of_switches) fold(finding);
    for (const Json& host : hosts) {
      for (const Json& finding : host.at("findings")) {
        if (is_of_own_host(finding)) continue;
        FoldedFinding& folded = fold(finding);
        for (const Json& adapter : finding.value("cut_off", Json::array()))
          dead_switch_of_[adapter.at("guid")] = dead_switch_of_[adapter.at("name")] = &folded;
      }
    }
    for (const Json& host : hosts) add_own(host);
  }

  std::string findings_as_text() const {
    std::string text;
    for (auto entry = findings_.begin(); entry != findings_.end(); ++entry) {
      const auto& [rank, check, summary] = entry->first;
      const FoldedFinding& folded = entry->second;
      text += fmt::format("{:8}  {}  {}{}\n", text_at(*folded.finding, "severity"), check,
                          folded.hosts.empty() ? "" : printable(formats::fold_hostlist(folded.hosts)) + ": ", summary);
      if (!folded.hosts_behind.empty())
        text += fmt::format("          That is why a port is down on {}.\n",
                            printable(formats::fold_hostlist(folded.hosts_behind)));
      if (const auto next = std::next(entry); next == findings_.end() || std::get<1>(next->first) != check)
        text += "          " + painted("2", "Next: " + text_at(*folded.finding, "advice")) + '\n';
    }
    return text;
  }

  std::string doubts_as_text() const {
    std::string text;
    for (const auto& [doubt, hosts] : doubts_)
      text += printable(fmt::format("Faults may be unseen on {}: {}", formats::fold_hostlist(hosts), doubt)) + '\n';
    return text;
  }

 private:
  FoldedFinding& fold(const Json& finding) {
    const std::string severity = text_at(finding, "severity");
    const int rank = severity == "critical" ? 0 : severity == "warning" ? 1 : 2;
    return findings_
        .try_emplace({rank, text_at(finding, "check"), text_at(finding, "summary")}, FoldedFinding{&finding})
        .first->second;
  }

  void add_own(const Json& host) {
    const std::string name = host.at("host");
    for (const Json& finding : host.at("findings")) {
      if (!is_of_own_host(finding) || finding.value("folded", false)) continue;
      auto cause = dead_switch_of_.find(finding.value("guid", ""));
      if (cause == dead_switch_of_.end()) cause = dead_switch_of_.find(name + " " + finding.value("device", ""));
      (cause != dead_switch_of_.end() && finding.value("lacks_link", false) ? cause->second->hosts_behind
                                                                            : fold(finding).hosts)
          .push_back(name);
    }
    for (std::string doubt : host.value("doubts", std::vector<std::string>())) {
      // Without its address, the same failure of many daemons is one line.
      if (const auto end = doubt.find(": "); doubt.starts_with("http") && end != std::string::npos)
        doubt.erase(0, end + 2);
      doubts_[doubt].push_back(name);
    }
  }

  std::map<std::tuple<int, std::string, std::string>, FoldedFinding> findings_;
  std::map<std::string, FoldedFinding*> dead_switch_of_;  // By an adapter's GUID, and by its name.
  std::map<std::string, std::vector<std::string>> doubts_;
};

}  // namespace

// The name in the URL is the one that the user knows, and Slurm. An address says nothing, so the daemon's own stands
// in.
Json as_fleet_member(Json report, const std::string& url) {
  const std::string typed = host_of_url(url);
  const bool is_address = typed.find_first_not_of("0123456789.") == std::string::npos ||
                          typed.find(':') != std::string::npos || typed == "localhost";
  const std::string name = is_address ? report.value("host", "") : typed;
  Json member{{"url", url}, {"host", ""}};
  report["status"] = to_string(status_of(report));
  std::ignore = report_as_text(report, {}, false);  // It throws for another shape.
  member.update(report);
  member.update({{"url", url}, {"host", name.empty() ? typed : name.substr(0, name.find('.'))}});
  return member;
}

std::vector<Result<std::string>> ask_daemons(const Config& config, const AskDaemon& ask) {
  const Duration timeout = config.remote.timeout != Duration::zero() ? config.remote.timeout : kFleetTimeout;
  const Time deadline = Steady::now() + timeout;
  const auto round = std::make_shared<FleetRound>(config, decltype(FleetRound::answers)(config.urls.size()));
  const auto work = [round, ask, deadline] {
    std::unique_lock lock(round->mutex);
    while (round->next < round->answers.size() && Steady::now() < deadline) {
      const std::size_t index = round->next++;
      lock.unlock();
      Remote remote = round->config.remote;
      remote.url = round->config.urls[index];
      remote.timeout = std::max<Duration>(deadline - Steady::now(), 0s) + 100ms;
      Result<std::string> answer = ask(round->config, remote);
      lock.lock();
      round->answers[index] = std::move(answer);
      if (++round->answered == round->answers.size()) round->changed.notify_all();
    }
    --running_askers;
  };
  for (std::size_t count = 0; count < std::min(config.urls.size(), kDaemonsAtOnce); ++count) {
    ++running_askers;
    try {
      std::thread(work).detach();
    } catch (const std::system_error&) {
      --running_askers;
      break;  // A login node may limit its users' threads. Those that run take the rest.
    }
  }
  std::unique_lock lock(round->mutex);
  round->changed.wait_until(lock, deadline, [&] { return round->answered == round->answers.size(); });
  std::vector<Result<std::string>> answers;
  for (const auto& answer : round->answers)
    answers.push_back(answer.value_or(fail("it did not answer within {}", format_duration(timeout))));
  return answers;
}

Json ask_fleet(const Config& config, const AskDaemon& ask) {
  std::vector<Result<std::string>> answers = ask_daemons(config, ask);
  Json hosts = Json::array();
  for (std::size_t index = 0; index < answers.size(); ++index)
    hosts.push_back(member_from(config.urls[index], std::move(answers[index])));
  add_rail_mismatches(hosts);
  Json of_switches = fold_switch_failures(hosts);
  analysis::Status status = analysis::Status::ok;
  for (const Json& host : hosts) status = worse_of(status, status_of(host));
  return {{"status", to_string(status)}, {"findings", std::move(of_switches)}, {"hosts", std::move(hosts)}};
}

bool fleet_has_stragglers() { return running_askers > 0; }

std::string fleet_as_text(const Json& fleet) {
  const Json& hosts = fleet.at("hosts");
  std::vector<std::string> counts;
  for (const char* status : {"critical", "warning", "unknown", "ok"}) {
    const auto count = std::ranges::count_if(hosts, [&](const Json& host) { return host.at("status") == status; });
    if (count > 0) counts.push_back(fmt::format("{} {}", count, status));
  }
  const FleetDigest digest(hosts, fleet.at("findings"));
  const std::string findings = digest.findings_as_text();
  return fmt::format("{}: the worst of {} daemons; {}\n{}{}{}", status_as_word(status_of(fleet)), hosts.size(),
                     join(counts, ", "), digest.doubts_as_text(), findings.empty() ? "" : "\n", findings);
}

std::string fleet_as_hostlist(const Json& fleet) {
  std::vector<std::string> names;
  for (const Json& host : fleet.at("hosts")) {
    const std::string name = host.at("host");
    const auto is_grave = [](const Json& finding) {
      return is_of_own_host(finding) && finding.at("severity") != "info";
    };
    // A name that a daemon has told must not become several hosts, or a word of the shell.
    const bool is_plain = std::ranges::all_of(name, [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    });
    if (is_plain && std::ranges::any_of(host.at("findings"), is_grave)) names.push_back(name);
  }
  return names.empty() ? "" : formats::fold_hostlist(names) + '\n';
}

}  // namespace ibx::app

#include "infiniband_exporter/analysis/cluster/member_answer.h"
#include "infiniband_exporter/analysis/cluster/member_verdicts.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/questions/question.h"

namespace ibx::app {
namespace {

struct HostsAnswer {
  struct Host {
    std::string host{};
    std::string url{};
    Status status = Status::unknown;
    std::vector<answers::Finding> findings{};
    std::vector<std::string> doubts{};
    std::optional<double> age_seconds{};                    // Of its latest answer.
    std::optional<std::vector<answers::HostPort>> ports{};  // Only where one host is asked for.
    IBX_JSON(host, url, status, findings, doubts, age_seconds)
    IBX_JSON_IF_SET(ports)
  };

  std::vector<Host> hosts{};
  IBX_JSON(hosts)
};

Result<HostsAnswer> answer_hosts(const QueryContext& context) {
  const analysis::Snapshot snapshot = context.observe(kOldestLoad);
  const std::string wanted = to_lower(context.parameter("host"));
  const std::vector<analysis::MemberVerdict> verdicts = analysis::judge_members(snapshot);
  HostsAnswer answer;
  for (std::size_t at = 0; at < verdicts.size(); ++at) {
    const state::Member& member = snapshot.world->cluster->members[at];
    if (!wanted.empty() && to_lower(member.name) != wanted) continue;
    HostsAnswer::Host& host =
        answer.hosts.emplace_back(HostsAnswer::Host{member.name, member.url, verdicts[at].status});
    for (const Finding* finding : verdicts[at].findings) host.findings.push_back(analysis::answer_of(*finding));
    for (answers::Finding& finding : host.findings)
      finding.cut_off.clear();  // Each host behind a switch would list all.
    std::ranges::transform(verdicts[at].doubts, std::back_inserter(host.doubts), &analysis::Doubt::message);
    if (member.answered_at) host.age_seconds = to_seconds(context.clock.now() - *member.answered_at);
    if (wanted.empty()) continue;
    std::ranges::transform(member.report->ports, std::back_inserter(host.ports.emplace()),
                           [](const state::MemberPort& port) { return analysis::answer_of(port); });
  }
  if (!wanted.empty() && answer.hosts.empty()) return fail("--cluster.url has no host {}", wanted);
  std::ranges::sort(answer.hosts, [](const HostsAnswer::Host& one, const HostsAnswer::Host& other) {
    return one.status != other.status ? analysis::worse_of(one.status, other.status) == one.status
                                      : is_naturally_before(one.host, other.host);
  });
  return answer;
}

}  // namespace

Question hosts_question() { return {.routes = {{"hosts", as_json<answer_hosts>}}}; }

}  // namespace ibx::app

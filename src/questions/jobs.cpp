#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/analysis/verdict/traffic.h"
#include "infiniband_exporter/questions/question.h"

namespace ibx::app {
namespace {

struct JobsAnswer {
  struct Job {
    std::string id{};
    std::string user{};
    std::string name{};
    std::string nodes{};
    std::string missing_nodes{};
    answers::Verdict verdict{};
    std::optional<double> transmit_bytes_per_second{};
    std::optional<double> receive_bytes_per_second{};
    std::vector<answers::Traffic::Rail> rails{};
    IBX_JSON(id, user, name, nodes, missing_nodes, verdict, transmit_bytes_per_second, receive_bytes_per_second, rails)
  };
  std::vector<Job> jobs{};
  bool jobs_known = false;
  std::string note{};
  IBX_JSON(jobs, jobs_known, note)
};

Result<JobsAnswer> answer_jobs(const QueryContext& context) {
  const analysis::Snapshot snapshot = context.observe(kStaleAfter);
  const analysis::JobsState& known = snapshot.jobs;
  JobsAnswer answer{{}, known.are_known(), known.map ? known.map->remark() : "jobs need --collector.slurm"};
  if (const auto doubt = known.doubt(*snapshot.world)) answer.note = doubt->message;
  if (!known.map) return answer;

  analysis::Judge judge(snapshot);
  for (const analysis::JobMap::Entry& entry : known.map->entries()) {
    if (entry.ended_at) continue;
    const Job& job = entry.job;
    answers::Verdict verdict = analysis::answer_of(judge.judge_job(job));
    // Each finding would repeat the list of all the jobs that it touches.
    for (answers::Finding& finding : verdict.findings) finding.jobs.reset();
    const answers::Traffic traffic = analysis::traffic_of(*snapshot.world, entry.hosts.adapters);
    analysis::check_for_idle_job(*snapshot.world, context.config.findings, job, traffic, verdict);
    answer.jobs.push_back({job.id, job.user, job.name, job.nodes, entry.missing_nodes, std::move(verdict),
                           traffic.transmit_bytes_per_second, traffic.receive_bytes_per_second, traffic.rails});
  }
  return answer;
}

}  // namespace

Question jobs_question() { return {.routes = {{"jobs", as_json<answer_jobs>}}}; }

}  // namespace ibx::app

#include "infiniband_exporter/analysis/verdict/answers.h"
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
    IBX_JSON(id, user, name, nodes, missing_nodes, verdict)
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
    answer.jobs.push_back(
        {job.id, job.user, job.name, job.nodes, entry.missing_nodes, analysis::answer_of(judge.judge_job(job))});
    // Each finding would repeat the list of all the jobs that it touches.
    for (answers::Finding& finding : answer.jobs.back().verdict.findings) finding.jobs.reset();
  }
  return answer;
}

}  // namespace

Question jobs_question() { return {.routes = {{"jobs", as_json<answer_jobs>}}}; }

}  // namespace ibx::app

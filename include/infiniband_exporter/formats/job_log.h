#pragma once

#include <memory>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/formats/log_formats.h"
#include "infiniband_exporter/formats/log_keeper.h"
#include "infiniband_exporter/formats/log_sieve.h"

namespace ibx::formats {

// Reads a job's log in pieces of any size, in bounded memory. docs/explain.md lists the formats.
class JobLogReader {
 public:
  // A stamp without a zone is taken to be in this one.
  explicit JobLogReader(Zone zone = {}) : zone_(zone) {}

  void feed(std::string_view bytes);
  void end_file(WallTime written_at);
  // Reads all of a file or a pipe, and ends it. A gzip may unpack to 100 times its size, within the two limits.
  Result<> read(int descriptor, WallTime written_at, std::uint64_t always_allowed, std::uint64_t never_allowed);

  const JobLog& log() const { return keeper_.log; }

 private:
  // A line, and what it says.
  struct Message {
    // Higher if it says more. 0: it fits no format.
    int completeness() const;

    std::string text{};
    const LogFormat* format = nullptr;
    std::size_t anchor_at = 0;
    LogEntry entry{};
    bool is_progress = false;
  };

  void take_line(std::string_view line);
  void take_latest_progress();
  bool take_messages(std::string_view line,
                     const LogSieve::Candidates& candidates);  // Returns whether one is progress.
  void take_message(std::string_view text, std::size_t width, const LogSieve::Candidates& candidates);
  void classify(std::string_view text, const LogSieve::Candidates& candidates, Message& message);
  Message classify(const std::string& text);
  bool join_to_pending(const Message& next, std::size_t width);
  void end_pending();
  void continue_latest(std::string_view line);
  void take_detail(const Message& message);
  void take_address(const Message& message);

  Zone zone_;
  LogKeeper keeper_;
  std::string rest_;  // The line that the last piece ended in.
  std::size_t file_ = 0;
  std::uint64_t line_number_ = 0;

  // The latest message is held back, since the next line may be the rest of it.
  std::unique_ptr<Message> pending_ = std::make_unique<Message>();
  std::string pending_text_;  // With all the lines that may be a part of it.
  std::size_t pending_width_ = 0;
  unsigned pending_lines_ = 0;
  std::size_t widest_ = 0;

  // Lines that may be progress and nothing else: the number of each, and where it starts in the text.
  std::vector<std::pair<std::uint64_t, std::size_t>> held_back_;
  std::string held_back_text_;

  std::uint64_t incomplete_until_ = 0;  // Up to this line, the latest entry may go on.
  std::uint64_t table_until_ = 0;       // Up to this line, a benchmark may print a row.

  // Buffers that are used again for each line.
  LogSieve::Candidates candidates_;
  std::unique_ptr<Message> current_ = std::make_unique<Message>();
  std::string cleaned_;
  std::string lower_;
};

}  // namespace ibx::formats

#include "infiniband_exporter/base/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/text.h"

namespace ibx {
namespace {

constexpr std::size_t kErrorTextLimit = 4096;
constexpr std::size_t kMostSurvivors = 64;
constexpr Duration kTerminationGrace = 200ms;
constexpr int kPollMilliseconds = 20;

// Children that outlived their signals: stuck in the kernel, or running as root under sudo.
class Survivors {
 public:
  void add(pid_t pid) {
    const std::scoped_lock lock(mutex_);
    pids_.push_back(pid);
  }

  std::size_t reap_and_count() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(pids_, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
    return pids_.size();
  }

 private:
  std::mutex mutex_;
  std::vector<pid_t> pids_;
};

Survivors survivors;

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;

  bool open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    read_end = Descriptor(ends[0]);
    write_end = Descriptor(ends[1]);
    return true;
  }

  // Keeps at most `limit` bytes, but always reads, so that the child is never blocked.
  void drain_into(std::string& text, std::size_t limit) {
    std::array<char, 65536> buffer;  // NOLINT(*-member-init)
    const ssize_t count = ::read(read_end.get(), buffer.data(), buffer.size());
    if (count > 0) text.append(buffer.data(), std::min(static_cast<std::size_t>(count), limit - text.size()));
    if (count == 0 || (count < 0 && errno != EINTR)) read_end = {};
  }
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  return pointers;
}

// libibumad opens without O_CLOEXEC, and glibc before 2.34 has no action that closes all descriptors.
void close_in_child(posix_spawn_file_actions_t& files) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int fd = static_cast<int>(parse_decimal(entry.path().filename().native()).value_or(0));
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) posix_spawn_file_actions_addclose(&files, fd);
  }
}

Result<pid_t> spawn(const Command& command, int out, int err) {
  std::vector<std::string> arguments = command.argv;
  if (command.sudo) arguments.insert(arguments.begin(), "sudo");
  std::vector<char*> argv = pointers_to(arguments);
  argv.push_back(nullptr);
  std::vector<std::string> additions = command.environment;
  std::vector<char*> envp = pointers_to(additions);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::ranges::none_of(command.hidden_variables,
                             [&](std::string_view start) { return std::string_view(*entry).starts_with(start); }))
      envp.push_back(*entry);
  }
  envp.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  close_in_child(files);
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  int error = posix_spawnp(&pid, argv[0], &files, &attributes, argv.data(), envp.data());
  if (error == ENOENT && arguments[0].find('/') == std::string::npos) {  // cron's PATH has no sbin.
    error = posix_spawn(&pid, ("/usr/sbin/" + arguments[0]).c_str(), &files, &attributes, argv.data(), envp.data());
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail("cannot run {}: {}", arguments[0], errno_text(error));
  return pid;
}

// Leaves the child unreaped, so that its id cannot be reused before its group has been signalled.
bool has_exited(pid_t pid) {
  siginfo_t info{};
  return ::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void signal_group(pid_t pid, int signal) {
  ::kill(-pid, signal);
  const Time limit = Steady::now() + kTerminationGrace;
  while (!has_exited(pid) && Steady::now() < limit) std::this_thread::sleep_for(2ms);
}

std::optional<Error> read_until_exit(const Command& command, pid_t pid, Pipe& out, Pipe& err, CommandOutput& output) {
  const Time started = Steady::now();
  Duration limit = command.timeout;
  const std::string& name = command.argv.front();
  for (;;) {
    const bool exited = has_exited(pid);  // A grandchild may hold the pipes open, so their end is no sign.
    std::array<pollfd, 2> pipes{{{out.read_end.get(), POLLIN, 0}, {err.read_end.get(), POLLIN, 0}}};
    const int wait = out.read_end || err.read_end ? kPollMilliseconds : 1;
    if (::poll(pipes.data(), pipes.size(), exited ? 0 : wait) == 0 && exited) return std::nullopt;
    if (pipes[0].revents != 0) {
      out.drain_into(output.out, command.output_limit + 1);
      const Duration age = Steady::now() - started;
      limit = std::max(limit, std::min(command.extended_timeout, age + std::max(age, command.timeout)));
    }
    if (pipes[1].revents != 0) err.drain_into(output.err, kErrorTextLimit);
    if (output.out.size() > command.output_limit) {
      return Error{fmt::format("{} printed more than the limit of {} MiB", name, command.output_limit / kMebibyte)};
    }
    if (Steady::now() - started >= limit) {
      return Error{fmt::format("{} did not finish in {}", name, format_duration(limit)), Error::Cause::timed_out};
    }
    if (command.cancelled && command.cancelled()) return Error{name + " was stopped", Error::Cause::timed_out};
  }
}

Error describe_failure(const Command& command, int status, std::string_view err) {
  const auto lines = split_lines(trim(err));
  std::string message = WIFEXITED(status) ? fmt::format("{} exited with {}", command.argv.front(), WEXITSTATUS(status))
                                          : fmt::format("{} died of signal {}", command.argv.front(), WTERMSIG(status));
  if (!lines.empty()) message.append(": ").append(lines.back());
  return {message};
}

}  // namespace

CommandOutput run_command(const Command& command) {
  const auto refusal = [](Error error) { return CommandOutput{.out = {}, .err = {}, .error = std::move(error)}; };
  if (survivors.reap_and_count() >= kMostSurvivors) {
    return refusal({fmt::format("not running {}: {} earlier commands still hang", command.argv[0], kMostSurvivors)});
  }
  Pipe out;
  Pipe err;
  if (!out.open() || !err.open()) return refusal({"cannot create a pipe: " + errno_text(errno)});
  const auto pid = spawn(command, out.write_end.get(), err.write_end.get());
  if (!pid) return refusal(pid.error());
  out.write_end = {};
  err.write_end = {};

  CommandOutput output;
  output.error = read_until_exit(command, *pid, out, err, output);
  if (output.error) signal_group(*pid, SIGTERM);
  // sudo passes SIGTERM on, but SIGKILL would only orphan its command.
  if (!command.sudo) signal_group(*pid, SIGKILL);
  int status = 0;
  if (::waitpid(*pid, &status, WNOHANG) == 0) survivors.add(*pid);
  if (!output.error && status != 0) output.error = describe_failure(command, status, output.err);
  return output;
}

void run_parallel(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers;
  while (workers.size() < std::min(count, threads)) {
    workers.emplace_back([&] {
      for (std::size_t index = next++; index < count; index = next++) work(index);
    });
  }
}

}  // namespace ibx

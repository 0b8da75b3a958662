#pragma once

#include <deque>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace tunerd {

// Runs tasks on a fixed number of threads, in the order of their arrival.
// Destruction waits for all that were added. Thread-safe.
class WorkQueue {
 public:
  explicit WorkQueue(int threads) {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this] {
        while (const std::function<void()> task = Next()) task();
      });
    }
  }

  ~WorkQueue() {
    // An empty task ends the thread that takes it.
    for (size_t i = 0; i < threads_.size(); ++i) Add(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  void Add(std::function<void()> task) {
    const absl::MutexLock lock(&mutex_);
    tasks_.push_back(std::move(task));
    added_.Signal();
  }

 private:
  std::function<void()> Next() {
    const absl::MutexLock lock(&mutex_);
    while (tasks_.empty()) added_.Wait(&mutex_);
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  absl::Mutex mutex_;
  absl::CondVar added_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_;
};

}  // namespace tunerd

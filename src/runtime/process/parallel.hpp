#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace scn {

/// Calls `work` with each number below `count`, on a few threads. It passes on what one of the calls throws.
inline void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t kMostThreads = 8;  // each may need much memory
  std::atomic<std::size_t> next = 0;
  const auto take_work = [&] {
    for (std::size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min({count, kMostThreads, std::size_t{std::thread::hardware_concurrency()}}))
    helpers.push_back(std::async(take_work));
  take_work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace scn

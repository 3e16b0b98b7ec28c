// For a command's thread: has the worker do what only it may, and waits.
#pragma once

#include <future>

#include "proxy/context/context.hpp"
#include "proxy/control/line_socket.hpp"

namespace proxy::control {

// `work` must own all that it touches. Meanwhile the client is sent `progress()`, which throws once it has
// gone.
template <class T>
T await_errand(
    Services& worker, const LineSocket& client, std::function<Task<T>(Job&)> work,
    const std::function<Json()>& progress = [] { return Json::object(); }) {
  const auto promise = std::make_shared<std::promise<T>>();
  std::future<T> result = promise->get_future();
  const auto keep = [](Task<T> task, std::promise<T>& kept) -> Task<Done> {
    kept.set_value(co_await task);
    co_return Done{};
  };
  worker.loop.post([&worker, promise, keep, work = std::move(work)] {
    start_errand(worker.loop, worker.jobs,
                 [promise, keep, work](Job& job) { return keep(work(job), *promise); });
  });
  while (result.wait_for(Milliseconds(100)) != std::future_status::ready) client.send(progress());
  return result.get();
}

inline std::shared_ptr<const Config> config_of(Services& worker) {
  const auto promise = std::make_shared<std::promise<std::shared_ptr<const Config>>>();
  auto config = promise->get_future();
  worker.loop.post([promise, &worker] { promise->set_value(worker.config); });
  return config.get();
}

}  // namespace proxy::control
